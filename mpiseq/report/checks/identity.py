"""The kinship of every pair of samples, held against the sheet's patients and the pedigree."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mpiseq.formats import pedigree
from mpiseq.report.checks.archive import Person
from mpiseq.report.checks.verdicts import FLAGS, VERDICTS, Check, Verdict, check
from mpiseq.tools.qc.kinship import PARENT, SAME, SIBLINGS, UNKNOWN, UNRELATED, Genotypes, Likeness

_MOST_PAIRS_LISTED = 2_000_000
_MOST_RELATIVES_KEPT = 10
_MANY_LOCI, _WHOLE_GENOME = 100, 1000
"""Siblings may share none of a part of the genome, and strangers much of a few loci."""
_CLOSE = (SAME, PARENT, SIBLINGS)
_COLUMNS = "sample", "other", "sites", "differing", "opposite", "kinship", "relation", "expected", "verdict"


class Pair(NamedTuple):
    """Two samples that are close, or are said to be."""

    one: str
    other: str
    kinship: float
    opposite: float
    """As a share of their sites."""
    relation: str
    expected: str | None
    verdict: Verdict
    problem: str
    """Goes between their names, if they are flagged."""


class Claims:
    """What the sheet and the pedigree say of who is who. The pedigree may name samples or patients."""

    def __init__(self, people: Sequence[Person], family: Sequence[pedigree.Person]) -> None:
        by_name = {member.name: member for member in family}
        members = [by_name.get(p.name) or by_name.get(p.declared.patient or "") for p in people]
        numbers: dict[str | None, int] = {None: -1}

        def numbered(names: Iterator[str | None]) -> np.ndarray:
            return np.array([numbers.setdefault(name, len(numbers)) for name in names])

        self._names, self._patients = (
            numbered(p.name for p in people),
            numbered(p.declared.patient for p in people),
        )
        self._members, self._fathers, self._mothers, self._families = (
            numbered(member and getattr(member, role) for member in members)
            for role in ("name", "father", "mother", "family")
        )

    def with_later(self, row: int) -> np.ndarray:
        """The relation that is claimed with each later sample, or nothing."""

        def equal(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            return np.asarray((own[row] >= 0) & (own[row] == others[row + 1 :]))

        def given(numbers: np.ndarray) -> np.ndarray:
            return np.asarray((numbers[row] >= 0) & (numbers[row + 1 :] >= 0))

        parents, is_founder = (self._fathers, self._mothers), (self._fathers < 0) & (self._mothers < 0)
        are_namesakes = equal(self._names, self._names) & ~given(self._patients)
        is_apart = ~equal(self._families, self._families) | (is_founder[row] & is_founder[row + 1 :])
        tests = {
            SAME: equal(self._patients, self._patients) | are_namesakes,
            PARENT: np.any([equal(p, self._members) | equal(self._members, p) for p in parents], axis=0),
            SIBLINGS: np.all([equal(p, p) for p in parents], axis=0),
            UNRELATED: given(self._members) & is_apart & ~equal(self._members, self._members),
            "two people": given(self._patients),
        }
        return np.select(list(tests.values()), list(tests), "")


class Identities:
    """The project's own samples come first among the `people`. Those of archives are not compared with each other."""

    def __init__(self, people: Sequence[Person], family: Sequence[pedigree.Person]) -> None:
        self._people, self._labels = people, [person.label for person in people]
        self.pairs: list[Pair] = []
        self.others: Counter[tuple[float, float]] = Counter()
        """The other pairs, by their rounded kinship and share of opposite sites."""
        self._closest = np.full(len(people), np.nan)
        self._text = io.StringIO()
        self._writer = csv.writer(self._text, "excel-tab", lineterminator="\n")
        self._writer.writerow(_COLUMNS)
        genotypes, claims = Genotypes([person.fingerprint for person in people]), Claims(people, family)
        own = sum(person.archive is None for person in people)
        self._lists_all = own * (len(people) - own / 2) <= _MOST_PAIRS_LISTED
        for row in range(min(own, len(people) - 1)):
            self._add(row, genotypes.with_later(row), claims.with_later(row))

    @property
    def table(self) -> bytes:
        return self._text.getvalue().encode(errors="backslashreplace")

    def _add(self, row: int, found: Likeness, expected: np.ndarray) -> None:
        relations, kinships = found.relations, found.kinship.round(4)
        opposite, is_known = found.opposite / np.maximum(found.sites, 1), relations != UNKNOWN
        is_notable = np.isin(relations, _CLOSE) | np.isin(expected, _CLOSE)
        verdicts = np.where(is_known, "pass", "unknown")
        for column in np.flatnonzero(is_notable).tolist():
            one, other, claim = (
                self._people[row],
                self._people[row + 1 + column],
                str(expected[column]) or None,
            )
            likeness = Likeness(*(counts[column : column + 1] for counts in found))
            verdict, problem = _judge(likeness, claim, one.declared.is_tumour or other.declared.is_tumour)
            verdicts[column], figures = verdict, (float(kinships[column]), float(opposite[column]))
            self.pairs.append(
                Pair(one.label, other.label, *figures, str(relations[column]), claim, verdict, problem)
            )
        is_plain = is_known & ~is_notable
        self.others.update(
            zip(kinships[is_plain].round(2).tolist(), opposite[is_plain].round(3).tolist(), strict=True)
        )

        sure = np.where(is_known, kinships, np.nan)
        self._closest[row:] = np.fmax(self._closest[row:], np.append(np.fmax.reduce(sure), sure))
        listed = is_notable | self._lists_all
        shown = np.where(np.isnan(kinships), "", kinships.astype(str))
        labels = np.array(self._labels[row + 1 :], object)
        columns = labels, found.sites, found.differing, found.opposite, shown, relations, expected, verdicts
        cells = zip(*(column[listed].tolist() for column in columns), strict=True)
        self._writer.writerows((self._labels[row], *others) for others in cells)

    def checks(self) -> dict[str, Check]:
        """The value is the kinship with the closest other sample."""
        own: dict[str, list[Pair]] = {person.name: [] for person in self._people if not person.archive}
        for pair in sorted(self.pairs, key=lambda pair: -VERDICTS.index(pair.verdict)):
            own[pair.one].append(pair)
            own.get(pair.other, []).append(pair._replace(one=pair.other, other=pair.one))
        return {name: self._check(row, pairs) for row, (name, pairs) in enumerate(own.items())}

    def _check(self, row: int, pairs: Sequence[Pair]) -> Check:
        closest = _number(np.fmax.reduce([self._closest[row], *(pair.kinship for pair in pairs)]))
        verdict: Verdict = pairs[0].verdict if pairs else "unknown" if closest is None else "pass"
        if verdict in FLAGS:
            more = sum(pair.verdict in FLAGS for pair in pairs[1:])
            said = f"It and {pairs[0].other}{f' (and {more:,} more)' * bool(more)} {pairs[0].problem}."
        elif verdict == "unknown" and pairs:
            said = f"Too few SNPs show whether it and {pairs[0].other} are related as given."
        elif verdict == "unknown":
            said = (
                "It shares too few SNPs with any other sample."
                if self._people[1:]
                else "There is no other sample."
            )
        else:
            close = [f"{pair.other} ({pair.relation})" for pair in pairs[:3] if pair.relation != UNKNOWN]
            said = (
                "Nothing contradicts who it is given as"
                + f"; it is close to {', '.join(close)}" * bool(close)
                + "."
            )
        return check(
            closest,
            verdict,
            said,
            relatives=list(map(_entry, pairs[:_MOST_RELATIVES_KEPT])),
        )


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _entry(pair: Pair) -> dict[str, Any]:
    found = {"sample": pair.other, "kinship": _number(pair.kinship), "relation": pair.relation}
    return found | {"expected": pair.expected, "verdict": pair.verdict}


def _judge(found: Likeness, expected: str | None, has_tumour: bool) -> tuple[Verdict, str]:
    """`found` is of one pair."""
    (relation,), (loci,) = found.relations, found.loci
    swap = "look for a swap, or correct the"
    if expected == SAME:
        # A tumour loses alleles, but gains few.
        if found.rule_out_parent if has_tumour else found.are_two:
            differing = f"{found.differing[0]:,} of {found.sites[0]:,} SNPs differ"
            return "fail", f"are given as one patient, but are two people ({differing}); {swap} sheet"
        return "pass" if found.may_be_one else "unknown", ""
    if relation == SAME:
        if expected is None:
            return "warn", "are one person; if they should be, give both the same patient"
        is_sure = loci >= _MANY_LOCI and expected != SIBLINGS
        return (
            "fail" if is_sure else "warn",
            f"are given as two people, but are one or identical twins; {swap} sheet",
        )
    if expected == PARENT:
        if found.rule_out_parent:
            opposite = f"share no allele at {found.opposite[0]:,} of {found.sites[0]:,} SNPs"
            return (
                "warn" if relation == UNKNOWN else "fail",
                f"are given as {PARENT}, but {opposite}; {swap} pedigree",
            )
        return "pass" if relation == PARENT else "unknown", ""
    if expected == SIBLINGS and relation != SIBLINGS:
        if relation == UNRELATED and loci >= _WHOLE_GENOME:
            return "fail", f"are given as {SIBLINGS}, but are {UNRELATED}; {swap} pedigree"
        return "unknown", ""
    if expected == UNRELATED and loci >= _MANY_LOCI:
        return "warn", f"are {relation}, which the pedigree does not say; {swap} pedigree"
    return "pass", ""

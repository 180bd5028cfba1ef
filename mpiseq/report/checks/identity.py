"""The kinship of every pair of samples, held against the sheet's patients and the pedigree."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mpiseq.arrays import I64, Bool
from mpiseq.formats import pedigree, tsv
from mpiseq.report.checks.archive import Person
from mpiseq.report.checks.claims import CLOSE, Claims, rulings
from mpiseq.report.checks.verdicts import FLAGS, VERDICTS, Check, Verdict, check
from mpiseq.tools.qc.kinship import UNKNOWN, Genotypes, Likeness

_MOST_PAIRS_LISTED = 2_000_000
_MOST_RELATIVES = 10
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


class Identities:
    """The project's own samples come first among the `people`. Those of archives are not compared with each other."""

    def __init__(self, people: Sequence[Person], family: Sequence[pedigree.Person]) -> None:
        self._people, self._labels = people, np.array([person.label for person in people], object)
        self._is_tumour = np.array([person.declared.is_tumour for person in people])
        self.pairs: list[Pair] = []
        """At least the first few of each verdict for each sample."""
        self.others: Counter[tuple[float, float]] = Counter()
        """The pairs that are not close, by their rounded kinship and share of opposite sites."""
        self._closest = np.full(len(people), np.nan)
        self._counts = np.zeros((len(people), len(VERDICTS)), np.int64)
        """Of each sample's close pairs, by verdict."""
        self._lines = [tsv.encode_rows([_COLUMNS])]
        genotypes, claims = Genotypes([person.fingerprint for person in people]), Claims(people, family)
        own = sum(person.archive is None for person in people)
        self._lists_all = own * (len(people) - own / 2) <= _MOST_PAIRS_LISTED
        for row in range(min(own, len(people) - 1)):
            self._add(row, genotypes.with_later(row), claims.with_later(row))

    @property
    def table(self) -> bytes:
        return b"".join(self._lines)

    def _add(self, row: int, found: Likeness, expected: np.ndarray) -> None:
        """A sample's pairs with all later ones."""
        one, others = self._labels[row], self._labels[row + 1 :]
        rules, ruled = rulings(found, expected, self._is_tumour[row] | self._is_tumour[row + 1 :])
        verdicts = np.array([VERDICTS.index(rule.verdict) for rule in rules])[ruled]
        relations, kinships, sites, differing = (
            found.relations,
            found.kinship.round(4),
            found.sites,
            found.differing,
        )
        opposite, is_close = (
            found.opposite / np.maximum(sites, 1),
            np.isin(relations, CLOSE) | np.isin(expected, CLOSE),
        )
        for n in self._first_few(row, verdicts, is_close):
            rule, relation = rules[ruled[n]], str(relations[n])
            problem = rule.problem.format(
                sites=sites[n], differing=differing[n], opposite=found.opposite[n], relation=relation
            )
            figures = float(kinships[n]), float(opposite[n])
            self.pairs.append(
                Pair(one, others[n], *figures, relation, str(expected[n]) or None, rule.verdict, problem)
            )

        is_plain = (relations != UNKNOWN) & ~is_close
        self.others.update(
            zip(kinships[is_plain].round(2).tolist(), opposite[is_plain].round(3).tolist(), strict=True)
        )
        telling = np.where(is_plain | is_close, kinships, np.nan)
        self._closest[row:] = np.fmax(self._closest[row:], np.append(np.fmax.reduce(telling), telling))

        shown = np.where(np.isnan(kinships), "", kinships.astype(str))
        columns = (
            others,
            sites,
            differing,
            found.opposite,
            shown,
            relations,
            expected,
            np.array(VERDICTS)[verdicts],
        )
        cells = zip(*(column[is_close | self._lists_all].tolist() for column in columns), strict=True)
        self._lines.append(tsv.encode_rows((one, *rest) for rest in cells))

    def _first_few(self, row: int, verdicts: I64, is_close: Bool) -> list[int]:
        """A thousand samples of one person would be half a million pairs."""
        kept = []
        for n, verdict in zip(np.flatnonzero(is_close).tolist(), verdicts[is_close].tolist(), strict=True):
            self._counts[row, verdict] += 1
            self._counts[row + 1 + n, verdict] += 1
            if min(self._counts[row, verdict], self._counts[row + 1 + n, verdict]) <= _MOST_RELATIVES:
                kept.append(n)
        return kept

    def checks(self) -> dict[str, Check]:
        """The value is the kinship with the closest other sample."""
        own: dict[str, list[Pair]] = {person.name: [] for person in self._people if not person.archive}
        for pair in sorted(self.pairs, key=lambda pair: -VERDICTS.index(pair.verdict)):
            own[pair.one].append(pair)
            own.get(pair.other, []).append(pair._replace(one=pair.other, other=pair.one))
        return {
            name: self._check(row, pairs[:_MOST_RELATIVES]) for row, (name, pairs) in enumerate(own.items())
        }

    def _check(self, row: int, pairs: Sequence[Pair]) -> Check:
        closest = _number(self._closest[row])
        verdict: Verdict = pairs[0].verdict if pairs else "unknown" if closest is None else "pass"
        if verdict in FLAGS:
            more = self._counts[row, VERDICTS.index("warn") :].sum() - 1
            said = f"It and {pairs[0].other} {pairs[0].problem}" + (
                f" (flagged with {more + 1:,} samples)" if more else ""
            )
        elif verdict == "pass":
            close = ", ".join(
                f"{pair.other} ({pair.relation})" for pair in pairs[:3] if pair.relation != UNKNOWN
            )
            said = "Nothing contradicts who it is given as" + (f"; it is close to {close}" if close else "")
        elif pairs:
            said = f"The SNPs do not show whether it and {pairs[0].other} are related as given"
        else:
            said = (
                "It has too few heterozygous SNPs in common with any other sample"
                if self._people[1:]
                else "There is no other sample"
            )
        return check(closest, verdict, f"{said}.", relatives=list(map(_entry, pairs)))


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _entry(pair: Pair) -> dict[str, Any]:
    found = {"sample": pair.other, "kinship": _number(pair.kinship), "relation": pair.relation}
    return found | {"expected": pair.expected, "verdict": pair.verdict}

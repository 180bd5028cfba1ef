"""Who is said to be who, and which findings contradict that."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64, Bool
from mpiseq.formats import pedigree
from mpiseq.report.checks.archive import Person
from mpiseq.report.checks.verdicts import Verdict
from mpiseq.tools.qc.kinship import PARENT, SAME, SIBLINGS, UNKNOWN, UNRELATED, Likeness

CLOSE: Final = (SAME, PARENT, SIBLINGS)
TWO_PEOPLE: Final = "two people"

_MANY_LOCI, _WHOLE_GENOME = 250, 1000
"""Strangers may share much of a few loci, and siblings none of a part of the genome."""
_SHEET, _PEDIGREE = (f"; look for a swap, or correct the {file}" for file in ("sheet", "pedigree"))
_TWO = "have one patient or name, but are two people ({differing:,} of {sites:,} SNPs differ)" + _SHEET
_ONE = "are given as two people, but are one or identical twins" + _SHEET
_NO_PARENT = (
    "are given as parent and child, but share no allele at {opposite:,} of {sites:,} SNPs" + _PEDIGREE
)


class Claims:
    """What the sheet and the pedigree say of who is who. The pedigree may name samples or patients."""

    def __init__(self, people: Sequence[Person], family: Sequence[pedigree.Person]) -> None:
        by_name = {member.name: member for member in family}
        members = [p.declared.found_in(by_name, p.name) for p in people]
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
            TWO_PEOPLE: given(self._patients),
        }
        return np.select(list(tests.values()), list(tests), "")


class Rule(NamedTuple):
    applies: Bool
    verdict: Verdict
    problem: str = ""
    """What the two samples are, as a format string."""


def rulings(found: Likeness, expected: np.ndarray, has_tumour: Bool) -> tuple[list[Rule], I64]:
    """The rules, and for each pair the first that applies."""
    relations = found.relations
    as_one, as_parent, as_siblings = (expected == relation for relation in CLOSE)
    is_one, is_known, is_wide = relations == SAME, relations != UNKNOWN, found.loci >= _MANY_LOCI
    rules = [
        # A tumour loses alleles, but gains few.
        Rule(as_one & np.where(has_tumour, found.rule_out_parent, found.are_two), "fail", _TWO),
        Rule(as_one & found.may_be_one, "pass"),
        Rule(as_one, "unknown"),
        Rule(
            is_one & (expected == ""), "warn", "are one person; if they should be, give both the same patient"
        ),
        Rule(is_one & is_wide & ~as_siblings, "fail", _ONE),
        Rule(is_one, "warn", _ONE),
        Rule(as_parent & found.rule_out_parent & is_known, "fail", _NO_PARENT),
        Rule(as_parent & found.rule_out_parent, "warn", _NO_PARENT),
        Rule(
            as_siblings & (relations == UNRELATED) & (found.loci >= _WHOLE_GENOME),
            "fail",
            "are given as siblings, but are unrelated" + _PEDIGREE,
        ),
        Rule((as_parent | as_siblings) & (relations != expected), "unknown"),
        Rule(
            (expected == UNRELATED) & np.isin(relations, CLOSE) & is_wide,
            "warn",
            "are {relation}, which the pedigree does not say" + _PEDIGREE,
        ),
        Rule(is_known, "pass"),
        Rule(~is_known, "unknown"),
    ]
    return rules, np.argmax([rule.applies for rule in rules], axis=0)

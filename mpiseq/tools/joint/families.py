"""A cohort's children."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpiseq.arrays import I32, I64
from mpiseq.errors import InputError
from mpiseq.formats import tsv
from mpiseq.formats.pedigree import MALE, UNKNOWN, read_pedigree
from mpiseq.system.checks import listed

_ABSENT = -1
_COUNTS = "sites", "mendelian_errors", "de_novo"


class Families:
    """Those children of a PED file who are in the cohort with at least one parent."""

    def __init__(self, path: Path | None, samples: Sequence[str]) -> None:
        self._numbers = numbers = {name: number for number, name in enumerate(samples)}
        people = read_pedigree(path) if path else []
        self.children = [
            p for p in people if p.name in numbers and (p.father in numbers or p.mother in numbers)
        ]
        if path and not self.children:
            raise InputError(
                f"{path} has no child who is in the cohort with a parent. It names {listed([p.name for p in people])}, "
                f"and the samples are {listed(samples)}."
            )
        named = dict.fromkeys(name for p in people for name in (p.name, p.father, p.mother) if name)
        self.warnings = []
        if absent := [name for name in named if name not in numbers]:
            self.warnings.append(f"{path} names people who are not in the cohort: {listed(absent)}.")
        if sexless := [child.name for child in self.children if child.sex == UNKNOWN]:
            self.warnings.append(
                f"{path} gives no sex for {listed(sexless)}, so their X and Y are not checked."
            )

    def trios(self, has_one_x: Sequence[bool]) -> I32:
        """A row for each child, as in native/families.h."""
        rows = []
        for person in self.children:
            child, father, mother = (self._numbers.get(name or "", _ABSENT) for name in person[1:4])
            male = child if person.sex == MALE else father
            rows.append([child, father, mother, person.sex, male != _ABSENT and has_one_x[male]])
        return np.array(rows, np.int32).reshape(-1, 5)

    def summary(self, counts: I64) -> list[dict[str, str | int | None]]:
        """From a row of counts for each child. A parent who is not in the cohort is None."""
        return [
            {
                "family": person.family,
                "child": person.name,
                "father": person.father if person.father in self._numbers else None,
                "mother": person.mother if person.mother in self._numbers else None,
                **dict(zip(_COUNTS, row, strict=True)),
            }
            for person, row in zip(self.children, counts.tolist(), strict=True)
        ]

    def table(self, counts: I64) -> bytes:
        rows = self.summary(counts)
        return tsv.encode_rows([rows[0].keys(), *(row.values() for row in rows)])

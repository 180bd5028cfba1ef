"""The counts behind the duplicate metrics, which add up over chunks and ranks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

# The library of records with no read group, and of read groups with no LB.
UNKNOWN_LIBRARY: Final = 0xFFFF
UNKNOWN_LIBRARY_NAME: Final = "Unknown Library"


class LibraryCounts(NamedTuple):
    unpaired_reads: int = 0
    paired_reads: int = 0
    secondary_or_supplementary: int = 0
    unmapped_reads: int = 0
    templates: int = 0
    unlocated_templates: int = 0  # the name gives no place on the flow cell
    unpaired_duplicates: int = 0
    pair_duplicates: int = 0
    optical_duplicates: int = 0

    @classmethod
    def sum(cls, rows: Iterable[LibraryCounts]) -> LibraryCounts:
        return cls(*map(sum, zip(*rows, strict=True)))

    @property
    def pairs(self) -> int:
        return self.paired_reads // 2

    @property
    def duplicate_reads(self) -> int:
        return self.unpaired_duplicates + 2 * self.pair_duplicates

    @property
    def duplicate_fraction(self) -> float:
        examined = self.unpaired_reads + 2 * self.pairs
        return self.duplicate_reads / examined if examined else 0.0


@dataclass(frozen=True)
class Counts:
    """Counts by library number. A library with nothing counted has no entry."""

    libraries: Mapping[int, LibraryCounts] = field(default_factory=dict)

    @classmethod
    def collect(cls, rows: Iterable[tuple[int, LibraryCounts]]) -> Counts:
        """Adds up the rows of each library."""
        libraries: dict[int, LibraryCounts] = {}
        for library, row in rows:
            if any(row):
                libraries[library] = LibraryCounts.sum([libraries.get(library, LibraryCounts()), row])
        return cls(libraries)

    @classmethod
    def from_json(cls, rows: Iterable[Sequence[int]]) -> Counts:
        return cls.collect((library, LibraryCounts(*row)) for library, *row in rows)

    def to_json(self) -> list[list[int]]:
        return [[library, *row] for library, row in sorted(self.libraries.items())]

    def __add__(self, other: Counts) -> Counts:
        return Counts.collect([*self.libraries.items(), *other.libraries.items()])

    def total(self) -> LibraryCounts:
        return LibraryCounts.sum(self.libraries.values())

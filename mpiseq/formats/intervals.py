"""Sets of reference bases."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from mpiseq.arrays import I64, Bool, ranges
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.contigs import Contig, Interval

# All contigs lie on one axis, so far apart that no two stretches of different contigs touch.
CONTIG_STRIDE = 1 << 32


def spans_of(intervals: Iterable[Interval]) -> Spans:
    return Spans(*np.ascontiguousarray(np.array(list(intervals), np.int64).reshape(-1, 3).T))


def places_of(spans: Spans) -> tuple[I64, I64]:
    """Their starts and ends on the axis."""
    origins = spans.contigs * CONTIG_STRIDE
    return origins + spans.starts, origins + spans.ends


class Intervals:
    """Sorted stretches that neither overlap nor touch."""

    def __init__(self, intervals: Iterable[Interval] = ()) -> None:
        self._starts, self._ends = _merge(*places_of(spans_of(intervals)))

    @classmethod
    def whole(cls, contigs: Sequence[Contig]) -> Intervals:
        return cls(Interval(number, 0, contig.length) for number, contig in enumerate(contigs))

    @classmethod
    def from_places(cls, starts: I64, ends: I64) -> Intervals:
        return cls._on_axis(*_merge(starts, ends))

    @classmethod
    def _on_axis(cls, starts: I64, ends: I64) -> Intervals:
        """From stretches that are already sorted and apart."""
        intervals = cls.__new__(cls)
        intervals._starts, intervals._ends = starts, ends
        return intervals

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Interval]:
        contigs, starts = np.divmod(self._starts, CONTIG_STRIDE)
        return map(Interval, contigs.tolist(), starts.tolist(), (self._ends % CONTIG_STRIDE).tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Intervals) and self.digest == other.digest

    def __repr__(self) -> str:
        return f"<{len(self)} intervals of {self.bases} bases>"

    @property
    def places(self) -> tuple[I64, I64]:
        return self._starts, self._ends

    @property
    def bounds(self) -> tuple[int, int]:
        """The first start and the last end."""
        return (int(self._starts[0]), int(self._ends[-1])) if self else (0, 0)

    @property
    def bases(self) -> int:
        return int(self._bases_before[-1])

    @property
    def digest(self) -> str:
        """The same for the same bases, however they were written down."""
        return hashlib.sha256(np.stack([self._starts, self._ends]).astype("<i8").tobytes()).hexdigest()[:16]

    def padded(self, bases: int, contigs: Sequence[Contig]) -> Intervals:
        """Wider on both sides, as far as the contigs reach."""
        numbers = self._starts // CONTIG_STRIDE
        origins = numbers * CONTIG_STRIDE
        limits = origins + np.array([contig.length for contig in contigs], np.int64)[numbers]
        bases = min(bases, CONTIG_STRIDE)
        starts, ends = np.maximum(self._starts - bases, origins), np.minimum(self._ends + bases, limits)
        return self.from_places(starts, ends)

    def intersect(self, other: Intervals | Sequence[Interval]) -> Intervals:
        """Takes time by the smaller set and the result, so a region may be looked up in a whole exome."""
        few, many = sorted([self, other if isinstance(other, Intervals) else Intervals(other)], key=len)
        in_many, in_few = ranges(
            np.searchsorted(many._ends, few._starts, "right"),
            np.searchsorted(many._starts, few._ends, "left"),
        )
        return self._on_axis(
            np.maximum(few._starts[in_few], many._starts[in_many]),
            np.minimum(few._ends[in_few], many._ends[in_many]),
        )

    def subtract(self, other: Intervals | Sequence[Interval]) -> Intervals:
        shared = self.intersect(other)
        gaps = self._on_axis(np.append(-1, shared._ends), np.append(shared._starts, np.iinfo(np.int64).max))
        return self.intersect(gaps)

    def between(self, start: tuple[int, int], end: tuple[int, int]) -> Intervals:
        """The part from one contig and position up to another."""
        first, stop = (np.array([contig * CONTIG_STRIDE + position]) for contig, position in (start, end))
        return self.intersect(self.from_places(first, stop))

    def covered_bases(self, spans: Spans) -> I64:
        """How many bases of each span are in the set."""
        return self.bases_before(spans.contigs, spans.ends) - self.bases_before(spans.contigs, spans.starts)

    def bases_before(self, contigs: I64, positions: I64) -> I64:
        """How many bases of the set lie before each place in the genome."""
        return self.bases_below(contigs * CONTIG_STRIDE + positions)

    def overlapping(self, spans: Spans) -> Bool:
        """Whether each span has a base in the set."""
        return self.covered_bases(spans) > 0

    def holds(self, places: I64) -> Bool:
        is_inside: Bool = self._starts.searchsorted(places, "right") > self._ends.searchsorted(
            places, "right"
        )
        return is_inside

    @cached_property
    def _bases_before(self) -> I64:
        """For each stretch, and for the end of the last."""
        return np.append(0, np.cumsum(self._ends - self._starts))

    def bases_below(self, places: I64) -> I64:
        """The same as `bases_before`, for places on the axis."""
        if not self:
            return np.zeros_like(places)
        last = np.maximum(np.searchsorted(self._starts, places) - 1, 0)
        starts = self._starts[last]
        below: I64 = self._bases_before[last] + np.clip(places, starts, self._ends[last]) - starts
        return below


def _merge(starts: I64, ends: I64) -> tuple[I64, I64]:
    has_bases = starts < ends
    starts, ends = np.sort(starts[has_bases]), np.sort(ends[has_bases])
    is_edge = np.ones(len(starts) + 1, np.bool_)
    is_edge[1:-1] = starts[1:] > ends[:-1]
    return starts[is_edge[:-1]], ends[is_edge[1:]]

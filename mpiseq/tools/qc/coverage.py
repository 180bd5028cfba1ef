"""What is made of the depth: its distribution, its dependence on GC content, and each target's share."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpiseq.arrays import F64, I64, Bool, equal_runs, ranges
from mpiseq.formats import tsv
from mpiseq.formats.bed import BedRow
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import CONTIG_STRIDE, Intervals, places_of, spans_of
from mpiseq.options import json_digest
from mpiseq.tools.qc.depth import Depth
from mpiseq.tools.qc.tally import Tally

THRESHOLDS: Final = (1, 10, 20, 30)
GC_REACH: Final = 200
"""A window's GC content counts if a read is this near to its middle. So most of an empty genome is never read."""
GC_STEP: Final = 5
"""Percent."""

_GC_WINDOW = 100
_GC_STRIDE = 200
_GC_BINS = 100 // GC_STEP + 1
_FEWEST_GC_WINDOWS = 50
_FETCHED_AT_ONCE = 1 << 18
_GC_WEIGHTS = np.array(
    [(base in b"GC") + 2 * _GC_WINDOW * (base == ord("N")) for base in range(256)], np.uint8
)
_UNIFORM_SHARE = 0.2
_MOST_DROPPED_LISTED = 50


def distribution_figures(histogram: Tally) -> dict[str, Any]:
    depths, bases = histogram
    length = int(bases.sum())
    mean = int(depths @ bases) / length
    return {
        "mean": mean,
        "median": int(depths[np.searchsorted(np.cumsum(bases), length // 2, "right")]),
        "at_least": {str(depth): int(bases[depths >= depth].sum()) / length for depth in THRESHOLDS},
        "uniformity": int(bases[depths > _UNIFORM_SHARE * mean].sum()) / length if mean else None,
        "where_read": depth_where_read(histogram),
    }


def depth_where_read(histogram: Tally) -> float:
    """How many other reads lie under a read's base. It is the mean depth, except that empty parts do not lower it."""
    depths, weights = histogram.keys, histogram.keys * histogram.counts
    if not weights.any():
        return 0.0
    median = depths[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
    return float(
        np.average(depths - 1, weights=weights * (depths <= 4 * median))
    )  # Without the piles on repeats.


def shares_at_least(histogram: Tally, depths: I64) -> F64:
    above = np.append(np.cumsum(histogram.counts[::-1])[::-1], 0)
    shares: F64 = above[histogram.keys.searchsorted(depths)] / above[0]
    return shares


def count_by_gc(reference: Reference, depth: Depth, within: Intervals) -> Tally:
    """Two rows by GC content: evenly spaced windows, and the depth at their middles."""
    starts, ends = depth.at_least(1).places
    starts, ends = within.intersect(Intervals.from_places(starts - GC_REACH, ends + GC_REACH)).places
    origins = starts - starts % CONTIG_STRIDE
    steps, stretches = ranges(*(-((origins - edges) // _GC_STRIDE) for edges in (starts, ends)))
    middles = origins[stretches] + steps * _GC_STRIDE
    table = np.zeros((2, _GC_BINS), np.int64)
    for first, stop in equal_runs(middles // _FETCHED_AT_ONCE):
        places, percents = _gc_percents(reference, middles[first:stop])
        np.add.at(table.T, percents // GC_STEP, np.stack([np.ones_like(places), depth.at(places)], axis=1))
    return Tally.of_table(table)


def _gc_percents(reference: Reference, middles: I64) -> tuple[I64, I64]:
    """Of those windows that lie within their contig, and have no N."""
    contig, starts = int(middles[0] // CONTIG_STRIDE), middles % CONTIG_STRIDE - _GC_WINDOW // 2
    is_inside = (starts >= 0) & (starts + _GC_WINDOW <= reference.contigs[contig].length)
    middles, starts = middles[is_inside], starts[is_inside]
    if not len(starts):
        return middles, starts
    bases = np.frombuffer(
        reference.fetch(Interval(contig, int(starts[0]), int(starts[-1]) + _GC_WINDOW)), np.uint8
    )
    percents = _GC_WEIGHTS[sliding_window_view(bases, _GC_WINDOW)[starts - starts[0]]].sum(
        axis=1, dtype=np.int64
    )
    return middles[percents <= 100], percents[percents <= 100]


def gc_figures(counted: Tally) -> dict[str, Any] | None:
    """The dropouts are the shares of the reads that are missing at low and at high GC content, as Picard has them."""
    windows, depths = counted.table(2, _GC_BINS)
    if windows.sum() < _FEWEST_GC_WINDOWS or not depths.any():
        return None
    missing = np.maximum(windows / windows.sum() - depths / depths.sum(), 0)
    mean = depths.sum() / windows.sum()
    return {
        "at_dropout": float(missing[: 50 // GC_STEP].sum()),
        "gc_dropout": float(missing[50 // GC_STEP :].sum()),
        "relative_depth": {
            str(row * GC_STEP): round(float(depths[row] / windows[row] / mean), 3)
            for row in np.flatnonzero(windows >= _FEWEST_GC_WINDOWS).tolist()
        },
    }


class Targets:
    """The rows of a BED file, which may overlap. They are counted in order of place, however the file lists them."""

    def __init__(self, rows: Iterable[BedRow], contigs: Sequence[Contig]) -> None:
        intervals, self._names = zip(*sorted((row.interval, row.name) for row in rows), strict=True)
        self._contigs = contigs
        self._starts, self._ends = places_of(spans_of(intervals))
        self._furthest = np.maximum.accumulate(self._ends)
        self.digest = json_digest([intervals, self._names])

    def count(self, depth: Depth, core: Intervals) -> Tally:
        """By row: the sum of the depth, and the bases that reach each threshold."""
        low, high = core.bounds
        rows = np.arange(self._furthest.searchsorted(low, "right"), self._starts.searchsorted(high))
        starts, ends = (edges[rows].clip(low, high) for edges in (self._starts, self._ends))
        measures: list[Depth | Intervals] = [depth, *map(depth.at_least, THRESHOLDS)]
        table = np.stack([one.bases_below(ends) - one.bases_below(starts) for one in measures], axis=1)
        return Tally.of((len(measures) * rows[:, None] + np.arange(len(measures))).ravel(), table.ravel())

    def figures(self, counted: Tally, least_depth: int, absent: Intervals) -> dict[str, Any]:
        means, _, is_dropped = self._measured(counted, least_depth, absent)
        worst = np.flatnonzero(is_dropped)[
            np.argsort(means[is_dropped], kind="stable")[:_MOST_DROPPED_LISTED]
        ]
        return {
            "count": len(means),
            "dropped": int(is_dropped.sum()),
            "worst": [
                {"name": name, "place": f"{contig}:{start + 1}-{end}", "mean": mean}
                for (contig, start, end, name), mean in zip(
                    self._rows(worst), means[worst].tolist(), strict=True
                )
            ],
        }

    def table(self, counted: Tally, least_depth: int, absent: Intervals) -> bytes:
        titles = ["contig", "start", "end", "name", "mean", *(f"{n}X" for n in THRESHOLDS), "dropped"]
        columns = (column.tolist() for column in self._measured(counted, least_depth, absent))
        measured = zip(self._rows(np.arange(len(self._names))), *columns, strict=True)
        rows = (
            [*row, f"{mean:.4f}", *bases, "yes" if is_dropped else "no"]
            for row, mean, bases, is_dropped in measured
        )
        return tsv.encode_rows(chain([titles], rows))

    def _measured(self, counted: Tally, least_depth: int, absent: Intervals) -> tuple[F64, I64, Bool]:
        """A target in a part that the sample lacks is not dropped."""
        table = counted.table(len(self._names), 1 + len(THRESHOLDS))
        means = table[:, 0] / (self._ends - self._starts)
        return means, table[:, 1:], (means < least_depth) & ~absent.holds(self._starts)

    def _rows(self, chosen: I64) -> Iterator[tuple[str, int, int, str]]:
        contigs, starts = np.divmod(self._starts[chosen], CONTIG_STRIDE)
        columns = chosen, contigs, starts, self._ends[chosen] % CONTIG_STRIDE
        for row, contig, start, end in zip(*(column.tolist() for column in columns), strict=True):
            yield self._contigs[contig].name, start, end, self._names[row]

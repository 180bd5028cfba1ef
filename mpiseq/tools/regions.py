"""Cutting the genome into regions that hold similar amounts of data.

The cuts follow from the reads and the options, never from the machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mpiseq.arrays import I64, Bool
from mpiseq.formats.bam.blocks import key_range
from mpiseq.formats.bam.records import Records, Spans, position_key
from mpiseq.formats.contigs import Contig, Interval

_NARROWEST_BIN = 512
_MOST_BINS = 1 << 18

# Small regions pay the caller's start-up more often; large ones leave cores idle at the end.
_REGIONS_WANTED = 1024
_FEWEST_BYTES = 8 << 20
_MOST_BYTES = 32 << 20
# Bounds what a caller holds per reference base where reads are sparse.
_LONGEST_REGION = 16 << 20

UNCALLED_COST = 0.35
"""What a record costs that is only compressed, as a share of one that is called as well."""


class GenomeBins:
    """The contigs end to end on one axis, each starting on a new bin."""

    def __init__(self, contigs: Sequence[Contig]) -> None:
        self.lengths = np.array([contig.length for contig in contigs], np.int64)
        self.width = max(_NARROWEST_BIN, 1 << (int(self.lengths.sum()) // _MOST_BINS).bit_length())
        self.starts: I64 = np.cumsum([0, *(-(-self.lengths // self.width) * self.width)])
        self.count = int(self.starts[-1]) // self.width

    def measure(self, placed: Records) -> I64:
        """Two rows: the bins in which these sorted records start, and their bytes in each."""
        contigs, starts, _ = placed.spans()
        bins = (self.starts[contigs] + np.clip(starts, 0, self.lengths[contigs] - 1)) // self.width
        filled, firsts = np.unique(bins, return_index=True)
        return np.stack([filled, np.diff(placed.offsets[[*firsts, len(placed)]])])

    def spans(self) -> Spans:
        """Where each bin lies."""
        places = np.arange(self.count) * self.width
        contigs = np.searchsorted(self.starts, places, "right") - 1
        starts = places - self.starts[contigs]
        return Spans(contigs, starts, starts + self.width)

    def intervals(self, start: int, end: int) -> tuple[Interval, ...]:
        """The stretches of contigs between two places on the axis."""
        first, last = np.searchsorted(self.starts, [start, end - 1], "right") - 1
        return tuple(
            Interval(contig, max(0, start - origin), min(int(self.lengths[contig]), end - origin))
            for contig, origin in enumerate(self.starts[first : last + 1].tolist(), int(first))
        )


@dataclass(frozen=True)
class Region:
    """A stretch of the genome. It owns the records that start in it, and borrows those nearby as padding."""

    core: tuple[Interval, ...]
    owned_keys: tuple[int, int]
    padded_keys: tuple[int, int]
    size: int
    """At least the bytes of its records, padding included."""
    cost: int
    """Its size, with records that are not called counting for less."""

    @property
    def name(self) -> str:
        first, last = self.core[0], self.core[-1]
        return f"{first.contig}:{first.start}-{last.contig}:{last.end}"

    def owned(self, records: Records) -> Records:
        """The sorted `records` without the padding."""
        return records.slice(*key_range(records.sort_keys(), *self.owned_keys))


def region_bytes(total_bytes: int) -> int:
    """How much data a region should hold in a sample of this size."""
    return min(max(total_bytes // _REGIONS_WANTED, _FEWEST_BYTES), _MOST_BYTES)


def plan_regions(
    bins: GenomeBins, bin_bytes: I64, padding: int, region_size: int | None, called_bins: Bool | None = None
) -> list[Region]:
    """Regions that cover the genome in order: balanced by their cost, or of `region_size` bases."""
    bin_costs = (
        bin_bytes if called_bins is None else np.where(called_bins, bin_bytes, bin_bytes * UNCALLED_COST)
    )
    running_bytes, running_cost = (
        np.cumsum(np.append(0, values), dtype=np.int64) for values in (bin_bytes, bin_costs)
    )

    def padded_sums(running: I64, cuts: I64) -> I64:
        first = np.clip((cuts[:-1] - padding) // bins.width, 0, bins.count)
        last = np.clip(-(-(cuts[1:] + padding) // bins.width), 0, bins.count)
        sums: I64 = running[last] - running[first]
        return sums

    if region_size is None:
        cuts = _balanced_cuts(running_cost, bins.width, -(-padding // bins.width))
    else:
        cuts = _even_cuts(bins, region_size)
    # Neighbours with no records in or near them become one region.
    is_empty = padded_sums(running_bytes, cuts) == 0
    cuts = np.delete(cuts, 1 + np.flatnonzero(is_empty[:-1] & is_empty[1:]))
    sizes, costs = (padded_sums(running, cuts).tolist() for running in (running_bytes, running_cost))
    return [
        _region(bins, bins.intervals(*edges), padding, size, cost)
        for edges, size, cost in zip(pairwise(cuts.tolist()), sizes, costs, strict=True)
    ]


def _balanced_cuts(running: I64, bin_width: int, padding_bins: int) -> I64:
    count = len(running) - 1
    target = region_bytes(int(running[-1]))
    cuts = [0]
    while cuts[-1] < count:
        full = int(np.searchsorted(running, running[cuts[-1]] + target))
        earliest = max(min(full, cuts[-1] + _LONGEST_REGION // bin_width), cuts[-1] + 2 * padding_bins + 1)
        # Records near a cut are handled twice, so step past a pile if one is there.
        candidates = np.minimum(earliest + np.arange(2 * padding_bins + 2), count)
        near = (
            running[np.minimum(candidates + padding_bins, count)]
            - running[np.maximum(candidates - padding_bins, 0)]
        )
        cuts.append(int(candidates[np.argmin(near)]))
    return np.array([cut * bin_width for cut in cuts])


def _even_cuts(bins: GenomeBins, region_size: int) -> I64:
    """Long contigs are cut every `region_size` bases. Short ones are packed together up to that size."""
    cuts: list[int] = []
    packed = region_size
    for start, length in zip(bins.starts.tolist(), bins.lengths.tolist(), strict=False):
        if packed + length > region_size:
            cuts += range(start, start + length, region_size)
            packed = 0
        packed += length
    return np.array([*cuts, bins.starts[-1]])


def _region(bins: GenomeBins, core: tuple[Interval, ...], padding: int, size: int, cost: int) -> Region:
    first, last = core[0], core[-1]

    def keys(margin: int) -> tuple[int, int]:
        start, end = first.start - margin, last.end + margin
        return (
            position_key(first.contig, start if start > 0 else -1),
            position_key(last.contig, end)
            if end < bins.lengths[last.contig]
            else position_key(last.contig + 1, -1),
        )

    return Region(core, keys(0), keys(padding), size, cost)

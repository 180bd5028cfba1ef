"""The depth at every base, as mosdepth counts it. The work follows the reads, and not the length of the genome."""

from collections.abc import Iterable
from functools import cached_property
from typing import Final

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64
from mpiseq.formats.bam.records import Records
from mpiseq.formats.intervals import CONTIG_STRIDE, Intervals
from mpiseq.tools.qc._depth import BLOCK, aligned_blocks
from mpiseq.tools.qc.tally import Tally

RELIABLE_MAPQ: Final = 20

Blocks = NDArray[np.void]


def changes(starts: I64, ends: I64, sign: int = 1) -> Tally:
    """Where stretches make the depth rise and fall."""
    return Tally.of(np.concatenate([starts, ends]), np.repeat([sign, -sign], len(starts)))


class Depth:
    """Along the axis of all contigs."""

    def __init__(self, all_changes: Iterable[Tally]) -> None:
        places, steps = Tally.sum(all_changes)
        self._edges, self._depths = np.append(-CONTIG_STRIDE, places), np.append(0, np.cumsum(steps))

    def at(self, places: I64) -> I64:
        return self._depths[self._edges.searchsorted(places, "right") - 1]

    def at_least(self, depth: int) -> Intervals:
        crossings = self._edges[1:][np.diff(self._depths >= depth)]
        return Intervals.from_places(crossings[::2], crossings[1::2])

    def above_share(self, other: "Depth", share: float) -> Intervals:
        """Where it is more than this share of another."""
        edges = np.sort(np.concatenate([self._edges, other._edges[self.at(other._edges) > 0]]))
        is_above = self.at(edges[:-1]) > share * other.at(edges[:-1])
        return Intervals.from_places(edges[:-1][is_above], edges[1:][is_above])

    def bases_below(self, places: I64) -> I64:
        """The sum of the depth before each place."""
        runs = self._edges.searchsorted(places, "right") - 1
        below: I64 = self._running[runs] + self._depths[runs] * (places - self._edges[runs])
        return below

    @cached_property
    def _running(self) -> I64:
        return np.append(0, np.cumsum(self._depths[:-1] * np.diff(self._edges)))

    def histogram(self, within: Intervals) -> Tally:
        """Its bases by their depth."""
        if not within:
            return Tally.sum([])
        lengths = np.diff(within.bases_below(self._edges), append=within.bases)
        return Tally.of_table(np.bincount(self._depths, lengths).astype(np.int64))


class DepthCounter:
    """Takes sorted records. Where the mates of a proper pair overlap, they count once."""

    def __init__(self) -> None:
        self._of_reliable: list[Tally] = []
        self._of_others: list[Tally] = []
        self._waiting: list[Blocks] = [np.empty(0, BLOCK)]
        """Those that a mate may overlap."""

    def add(self, records: Records) -> None:
        blocks = aligned_blocks(records.data, records.offsets)
        self._note(blocks, 1)
        self._waiting.append(blocks[blocks["fragment"] != 0])
        # Under a pile many stay waiting, and must not be sorted again for every batch.
        if len(blocks) and sum(map(len, self._waiting)) > 2 * len(self._waiting[0]):
            contig, start, _ = records.slice(len(records) - 1, len(records)).spans()
            self._settle(int(contig[0] * CONTIG_STRIDE + start[0]))

    def finish(self) -> tuple[Depth, Depth]:
        """That of all reads, and that of the reliably mapped ones."""
        self._settle(np.iinfo(np.int64).max)
        reliable = Tally.sum(self._of_reliable)
        return Depth([reliable, *self._of_others]), Depth([reliable])

    def _note(self, blocks: Blocks, sign: int) -> None:
        is_reliable = blocks["mapq"] >= RELIABLE_MAPQ
        for noted, chosen in (self._of_reliable, is_reliable), (self._of_others, ~is_reliable):
            noted.append(changes(blocks["start"][chosen], blocks["end"][chosen], sign))

    def _settle(self, reached: int) -> None:
        """Take back the overlaps of the fragments that end before this place."""
        blocks = np.concatenate(self._waiting)
        if not len(blocks):
            return
        blocks = blocks[np.lexsort([blocks["start"], blocks["fragment"]])]
        is_first = np.append(True, blocks["fragment"][1:] != blocks["fragment"][:-1])
        firsts, fragments = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        is_open = (np.maximum.reduceat(blocks["end"], firsts) > reached)[fragments]
        self._waiting = [blocks[is_open]]

        # With each fragment on an axis of its own, one running maximum serves them all.
        shifts = (fragments - blocks["start"] // CONTIG_STRIDE) * CONTIG_STRIDE
        covered_to = np.maximum.accumulate(blocks["end"] + shifts)[:-1] - shifts[1:]
        later = 1 + np.flatnonzero((covered_to > blocks["start"][1:]) & ~is_open[1:])
        overlaps, ends = blocks[later], covered_to[later - 1]
        # Of two reads without clips or gaps, mosdepth drops what the first has beyond the end of the second too.
        is_plain = overlaps["is_whole_read"] & blocks["is_whole_read"][later - 1]
        overlaps["end"] = np.where(is_plain, ends, np.minimum(ends, overlaps["end"]))
        overlaps["mapq"] = np.minimum.reduceat(blocks["mapq"], firsts)[fragments[later]]
        self._note(overlaps, -1)

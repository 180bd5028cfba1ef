"""Thins reads where they pile deep: without bias, repeatably, and the same wherever the genome is cut."""

from collections.abc import Callable, Iterator

import numpy as np

from mpiseq.arrays import I64, Bool
from mpiseq.formats.bam.records import Records
from mpiseq.tools.callers.base import CallRegion, locus

_STEP_RECORDS = 8192


class CappedReads:
    """A region's usable reads, less those over the cap. Making one reads the region once, for its depth.

    A read stays if the hash of its name, as a fraction, is below `max_depth / depth`. So its bases have no
    say, and mates mostly stay together. The depth is the lower of those a quarter and three quarters along
    the read, which spares a shallow amplicon that overlaps a deep one.
    """

    def __init__(
        self,
        region: CallRegion,
        usable: Callable[[Records], Bool],
        max_depth: int,
        counted: Callable[[Records], Bool] | None = None,
    ) -> None:
        """With `counted`, only some usable reads make up the depth. All are thinned by it."""
        self._counted = counted
        self._region = region
        self._usable = usable
        self._max_depth = max_depth
        self.longest_span = 0
        self.left_out = 0
        """Of the reads that start at a called base of the core, so far in the current iteration."""
        self._steps, self._depths = self._measure_depth()

    def __iter__(self) -> Iterator[Records]:
        self.left_out = 0
        for records, usable, starts, ends in self._usable_reads():
            quarter = (ends - starts) // 4
            depths = np.minimum(self._depth_at(starts + quarter), self._depth_at(ends - 1 - quarter))
            if depths.any():
                fractions = records.name_hashes()[usable] / 2.0**64
                over = fractions * depths > self._max_depth
                self.left_out += int(self._region.owns(starts[over]).sum())
                usable = usable[~over]
            yield records.take(usable)

    def _usable_reads(self) -> Iterator[tuple[Records, I64, I64, I64]]:
        """Small batches, with the index, start locus and end locus of each usable read."""
        for batch in self._region.batches():
            for first in range(0, len(batch), _STEP_RECORDS):
                records = batch.slice(first, first + _STEP_RECORDS)
                usable = np.flatnonzero(self._usable(records))
                if len(usable):
                    contigs, starts, ends = (values[usable] for values in records.spans())
                    yield records, usable, locus(contigs, starts), locus(contigs, ends)

    def _depth_at(self, loci: I64) -> I64:
        return self._depths[np.searchsorted(self._steps, loci, "right") - 1]

    def _measure_depth(self) -> tuple[I64, I64]:
        """The loci at which the depth changes, and its value from there. Up to the cap it counts as 0."""
        steps, depths = [np.array([-1])], [np.array([0])]
        # Changes in depth that later reads may still add to.
        loci = changes = np.empty(0, np.int64)
        depth = 0

        def settle(count: int) -> int:
            levels = depth + np.cumsum(np.append(0, changes[:count]))
            deep = np.where(levels > self._max_depth, levels, 0)
            changed = np.flatnonzero(np.diff(deep))
            steps.append(loci[changed])
            depths.append(deep[changed + 1])
            return int(levels[-1])

        for records, usable, starts, ends in self._usable_reads():
            self.longest_span = max(self.longest_span, int((ends - starts).max()))
            if self._max_depth:
                ones = (
                    self._counted(records)[usable].astype(np.int64) if self._counted else np.ones_like(starts)
                )
                loci, changes = _sum_by_locus(np.r_[loci, starts, ends], np.r_[changes, ones, -ones])
                settled = int(np.searchsorted(loci, starts[-1]))
                depth = settle(settled)
                loci, changes = loci[settled:], changes[settled:]
        settle(len(loci))
        return np.concatenate(steps), np.concatenate(depths)


def _sum_by_locus(loci: I64, values: I64) -> tuple[I64, I64]:
    order = np.argsort(loci, kind="stable")  # The fastest kind on nearly sorted runs.
    firsts = np.flatnonzero(np.diff(loci[order], prepend=-1))
    return loci[order[firsts]], np.add.reduceat(values[order], firsts)

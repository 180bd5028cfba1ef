"""Counts a library's errors at a few places, so that the caller can use its own rates."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.base import locus
from mpiseq.tools.callers.haplotype import _native
from mpiseq.tools.callers.haplotype.exons import by_exon
from mpiseq.tools.callers.haplotype.stretches import INFLUENCE, stretches, usable

REVISION: Final = 1
"""Raise it, with the caller's, when the counts change. An update then no longer trusts those that it finds noted."""
_CELL: Final = 16
_READS_PER_CELL: Final = 16
"""Of those that start in one cell of the reference, only the first are looked at. That bounds time and memory."""


class ErrorCounter:
    """Its counts are the same however the places are shared out, and however the records are cut into batches."""

    def __init__(self, reference: Reference, places: Sequence[Interval]) -> None:
        self._reference = reference
        self._places = Intervals(places)
        self._near = self._places.padded(INFLUENCE, reference.contigs)
        self._kept: list[Records] = []
        self._last_cells = np.full(_READS_PER_CELL, -1, np.int64)

    def add(self, records: Records) -> None:
        """Sorted records, which come after those before."""
        spans = records.spans()
        candidates = np.flatnonzero(usable(records))
        cells = np.append(self._last_cells, locus(spans.contigs, spans.starts)[candidates] // _CELL)
        self._last_cells = cells[-_READS_PER_CELL:]
        first_ones = candidates[cells[_READS_PER_CELL:] != cells[:-_READS_PER_CELL]]
        self._kept.append(records.take(first_ones[self._near.overlapping(spans)[first_ones]]))

    def counts(self) -> I64:
        exons = [records.take(np.flatnonzero(usable(records))) for records in by_exon(self._kept)]
        spans = [records.spans() for records in exons if len(records)]
        longest_span = max((int((ends - starts).max()) for _, starts, ends in spans), default=0)
        total = np.zeros(_native.ERROR_COUNTS, np.int64)
        for place, pile in stretches(exons, longest_span, self._reference, self._places):
            for _, start, end in self._places.intersect([place]):
                total += pile.count_errors(start, end)
        return total

"""Counts how often the bases of each class differ from the reference, away from known variants."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.recalibration import _counting
from mpiseq.tools.recalibration.counts import Counts
from mpiseq.tools.recalibration.covariates import CELLS, CONTEXT_CELLS, QUALITIES, Groups, refuse_unfit

_STRETCH = 1 << 20
# Fetching a longer gap between reads costs more than starting another stretch.
_LONGEST_GAP = 1 << 15
_BAM_CODES = bytes.maketrans(b"ACGTN", bytes([1, 2, 4, 8, 15]))


class Counter:
    """`known` gives the starts and ends of the known variants that overlap an interval, sorted by start."""

    def __init__(
        self,
        reference: Reference,
        read_groups: Sequence[ReadGroup],
        known: Callable[[Interval], tuple[I64, I64]],
    ) -> None:
        self._reference = reference
        self._groups = Groups(read_groups)
        self._known = known
        self._totals = np.zeros((len(self._groups.names), QUALITIES, CELLS, 2), np.int64)

    def add(self, records: Records) -> None:
        """Count those of a sorted batch that pass GATK's read filters."""
        data, offsets = records.data, records.offsets
        groups, counted = _counting.select(data, offsets, self._groups.ids, self._groups.numbers)
        refuse_unfit(records, groups)
        chosen = np.flatnonzero(counted)
        if not len(chosen):
            return
        contigs, starts, ends = (column[chosen] for column in records.spans())
        breaks = (
            (np.diff(contigs) != 0) | (np.diff(starts // _STRETCH) != 0) | (np.diff(starts) > _LONGEST_GAP)
        )
        for first, last in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(chosen)]):
            contig = int(contigs[first])
            inside = first + np.flatnonzero(ends[first:last] <= self._reference.contigs[contig].length)
            if len(inside):
                stretch = Interval(contig, int(starts[inside].min()), int(ends[inside].max()))
                track = self._track(stretch)
                _counting.count(
                    data, offsets, chosen[inside], groups, track, stretch.start, CONTEXT_CELLS, self._totals
                )

    def counts(self) -> Counts:
        cells = self._totals.reshape(-1, 2)
        keys = np.flatnonzero(cells[:, 0] > 0)
        return Counts(keys, cells[keys])

    def _track(self, stretch: Interval) -> U8:
        # A read that ends in an insertion looks one base further.
        track = np.frombuffer(
            bytearray(self._reference.fetch(stretch).translate(_BAM_CODES) + b"\0"), np.uint8
        )
        starts, ends = (np.ascontiguousarray(column, np.int64) for column in self._known(stretch))
        _counting.mark_sites(track, stretch.start, starts, ends)
        return track

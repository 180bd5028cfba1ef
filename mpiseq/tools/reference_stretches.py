"""The stretches of the reference under a batch of records."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference

_STRETCH = 1 << 20
# Fetching a longer gap between reads costs more than starting another stretch.
_LONGEST_GAP = 1 << 15
_BAM_CODES = bytes.maketrans(b"ACGTN", bytes([1, 2, 4, 8, 15]))


def neighbours(spans: Spans, chosen: I64) -> Iterator[tuple[I64, Interval]]:
    """Runs of the chosen records, which are sorted, each with the stretch that it covers."""
    contigs, starts, ends = (column[chosen] for column in spans)
    breaks = (np.diff(contigs) != 0) | (np.diff(starts // _STRETCH) != 0) | (np.diff(starts) > _LONGEST_GAP)
    for first, last in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(chosen)]):
        if first < last:
            stretch = Interval(
                int(contigs[first]), int(starts[first:last].min()), int(ends[first:last].max())
            )
            yield chosen[first:last], stretch


def fetch_codes(reference: Reference, stretch: Interval) -> bytes:
    """A byte for each base, with BAM's 4-bit code."""
    return reference.fetch(stretch).translate(_BAM_CODES)

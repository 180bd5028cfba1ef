"""Cuts a stream of sorted reads into windows that fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers.base import locus

MAX_BASES = 100_000
MAX_READS = 10_000


class Window(NamedTuple):
    columns: Interval
    """Every covered column is in exactly one window. It may run past the end of the contig."""
    reads: Records
    """Those that start in the columns or within the padding of them. Never empty."""


def windows(batches: Iterable[Records], padding: int, grid: int = 1) -> Iterator[Window]:
    """`padding` must be at least the longest span of a read.

    Columns begin and end at multiples of `grid`, a power of two, and take in `grid - 1` more before a covered one.
    """
    held = Records.concatenate([])
    starts = np.empty(0, np.int64)
    done = 0
    for batch in chain(batches, [None]):
        if batch is not None:
            spans = batch.spans()
            held = Records.concatenate([held, batch])
            starts = np.append(starts, locus(spans.contigs, spans.starts))
        while len(held):
            contig = int(held.slice(0, 1).spans().contigs[0])
            origin = int(locus(contig, 0))
            start = max(done, origin, (int(starts[0]) - grid + 1) // grid * grid)
            end = start + MAX_BASES
            one_too_many = np.searchsorted(starts, start) + MAX_READS
            if one_too_many < len(starts):
                end = min(end, int(starts[one_too_many]) + 1)
            end += -end % grid
            if batch is not None and starts[-1] < end + padding:
                break
            first_needed_later, stop = np.searchsorted(starts, [end - padding, end + padding])
            yield Window(Interval(contig, start - origin, end - origin), held.slice(0, stop))
            held, starts, done = held.slice(first_needed_later, len(held)), starts[first_needed_later:], end

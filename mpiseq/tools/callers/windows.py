"""Cuts a stream of sorted reads into windows that fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.system import heap
from mpiseq.tools.callers.base import locus

MAX_BASES = 100_000
MAX_READS = 10_000
_BYTES_WORTH_RELEASING = 16 << 20


class Window(NamedTuple):
    columns: Interval
    """Every covered column is in exactly one window. It may run past the end of the contig."""
    reads: Records
    """Those that start in the columns or within the padding of them. Never empty."""


def windows(batches: Iterable[Records], padding: int, grid: int = 1) -> Iterator[Window]:
    """`padding` must be at least the longest span of a read.

    Columns begin and end at multiples of `grid`, a power of two, and take in `grid - 1` more before a covered one.
    """
    held: list[Records] = []  # Joined only for a window, which behind a spliced read needs many batches.
    starts = np.empty(0, np.int64)
    done = 0
    for batch in chain(batches, [None]):
        if batch is not None:
            spans = batch.spans()
            held.append(batch)
            starts = np.append(starts, locus(spans.contigs, spans.starts))
        while len(starts):
            contig = int(starts[0] // locus(1, 0))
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
            reads = _joined(held)
            held = [reads.slice(first_needed_later, len(reads))]
            starts, done = starts[first_needed_later:], end
            yield Window(Interval(contig, start - origin, end - origin), reads.slice(0, stop))


def _joined(batches: list[Records]) -> Records:
    """Empties the list. The memory of many small batches is of no use to copies of the whole."""
    if len(batches) == 1:
        return batches.pop()
    reads = Records.concatenate(batches)
    batches.clear()
    if len(reads.data) > _BYTES_WORTH_RELEASING:
        heap.release_freed_memory()
    return reads

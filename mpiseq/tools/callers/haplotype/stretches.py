"""Cuts a region into stretches that fit in memory, each with the reads and the reference that bear on it."""

from collections.abc import Iterable, Iterator
from typing import Final

from mpiseq.arrays import Bool
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.haplotype import _native
from mpiseq.tools.callers.haplotype.blocks import GRID
from mpiseq.tools.callers.windows import MAX_BASES, windows

LONGEST_WINDOW: Final = 600
"""Three of the survey's cells. No site is longer either."""
INFLUENCE: Final = LONGEST_WINDOW + 600
"""From a site to the furthest evidence that can shape its window: an indel at the far end of a long repeat."""
_MIN_MAPQ: Final = 20


def usable(records: Records) -> Bool:
    return _native.usable(records.data, records.offsets, _MIN_MAPQ)


def stretches(
    reads: Iterable[Records],
    longest_span: int,
    reference: Reference,
    wanted: Intervals,
    model: _native.Model = _native.USUAL,
) -> Iterator[tuple[Interval, _native.Pile]]:
    """Those that have reads and meet what is wanted, in order. Each is whole cells of the grid."""
    for (contig, start, end), records in windows(reads, 2 * longest_span + INFLUENCE + LONGEST_WINDOW, GRID):
        _, starts, ends = records.spans()
        length = reference.contigs[contig].length
        origin, limit = int(starts[0]) - _native.MARGIN, int(ends.max()) + _native.MARGIN
        place = Interval(contig, start, min(end, _cell_end(limit), length))
        if place.start >= place.end or not wanted.intersect([place]):
            continue
        origin, limit = min(origin, place.start), max(limit, place.end)
        known = Interval(contig, max(0, origin), min(limit, length))
        bases = b"N" * (known.start - origin) + reference.fetch(known) + b"N" * (limit - known.end)
        yield place, _native.Pile(records.data, records.offsets, bases, origin, model)


def without_reads(reference: Reference, wanted: Intervals) -> Iterator[Interval]:
    """Whole cells of the grid, which cover what is wanted."""
    step = _cell_end(MAX_BASES)
    cells = Intervals(Interval(contig, start - start % GRID, _cell_end(end)) for contig, start, end in wanted)
    for contig, start, end in cells:
        end = min(end, reference.contigs[contig].length)
        yield from (Interval(contig, at, min(at + step, end)) for at in range(start, end, step))


def _cell_end(position: int) -> int:
    return position + -position % GRID

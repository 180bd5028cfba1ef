"""Cuts a region into stretches that fit in memory, each with the reads and the reference that bear on it."""

from collections.abc import Iterator
from typing import Final, NamedTuple

from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.depth_cap import CappedReads
from mpiseq.tools.callers.haplotype import _native
from mpiseq.tools.callers.haplotype.blocks import GRID
from mpiseq.tools.callers.windows import MAX_BASES, windows

LONGEST_WINDOW: Final = 600
"""Three of the survey's cells. No site is longer either."""
INFLUENCE: Final = LONGEST_WINDOW + 600
"""From a site to the furthest evidence that can shape its window: an indel at the far end of a long repeat."""


class Stretch(NamedTuple):
    place: Interval
    """Whole cells of the grid."""
    pile: _native.Pile | None


def stretches(reads: CappedReads, reference: Reference, wanted: Intervals, fill: bool) -> Iterator[Stretch]:
    """Those that meet what is wanted, in order. With `fill`, they cover all of it, with or without reads."""
    done = (0, 0)
    for (contig, start, end), records in windows(
        reads, 2 * reads.longest_span + INFLUENCE + LONGEST_WINDOW, GRID
    ):
        _, starts, ends = records.spans()
        origin, limit = int(starts[0]) - _native.MARGIN, int(ends.max()) + _native.MARGIN
        place = Interval(contig, start, min(end, _cell_end(limit), reference.contigs[contig].length))
        if place.start >= place.end or not wanted.intersect([place]):
            continue
        if fill:
            yield from _without_reads(reference, wanted.between(done, place[:2]))
        done = contig, place.end
        covered = Interval(contig, min(origin, place.start), max(limit, place.end))
        yield Stretch(place, _pile(reference, covered, records))
    if fill:
        yield from _without_reads(reference, wanted.between(done, (len(reference.contigs), 0)))


def _pile(reference: Reference, covered: Interval, records: Records) -> _native.Pile:
    contig, origin, limit = covered
    known = Interval(contig, max(0, origin), min(limit, reference.contigs[contig].length))
    bases = b"N" * (known.start - origin) + reference.fetch(known) + b"N" * (limit - known.end)
    return _native.Pile(records.data, records.offsets, bases, origin)


def _without_reads(reference: Reference, wanted: Intervals) -> Iterator[Stretch]:
    step = _cell_end(MAX_BASES)
    cells = Intervals(Interval(contig, start - start % GRID, _cell_end(end)) for contig, start, end in wanted)
    for contig, start, end in cells:
        end = min(end, reference.contigs[contig].length)
        yield from (
            Stretch(Interval(contig, at, min(at + step, end)), None) for at in range(start, end, step)
        )


def _cell_end(position: int) -> int:
    return position + -position % GRID

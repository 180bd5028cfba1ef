"""Realigns a sorted stream through a sliding window."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import numpy as np

from mpiseq.formats.bam.records import PAIRED, SUPPLEMENTARY, Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.tools.realignment._pile import Pile
from mpiseq.tools.realignment.alignment import Alignment, span
from mpiseq.tools.realignment.consensus import place_reads
from mpiseq.tools.realignment.limits import (
    MAX_GROWTH,
    MAX_INSERT,
    MAX_MOVE,
    MAX_SPAN,
    MAX_TARGET,
    MAX_TILE_BYTES,
    TILE,
)
from mpiseq.tools.realignment.targets import POSITION_MASK, Known, Target, find_targets
from mpiseq.tools.realignment.window import Surveyed, Window

_END = 2**63 - 1
_REFERENCE_MARGIN = 30
# How far after and before its start a target reads or changes records.
_AHEAD = MAX_TARGET + MAX_INSERT
_BEHIND = MAX_SPAN + MAX_INSERT + MAX_MOVE


class RealignmentStats:
    """Which of the records yielded so far were realigned. A mate that was only updated does not count."""

    def __init__(self) -> None:
        self.keys = array("Q")

    def count(self, low_key: int = 0, high_key: int = 1 << 64) -> int:
        """How many have a final sort key from `low_key` up to, but not including, `high_key`."""
        return bisect_left(self.keys, high_key) - bisect_left(self.keys, low_key)


def realign(
    batches: Iterable[Records], reference: Reference, known: Known, stats: RealignmentStats
) -> Iterator[Records]:
    """The sorted records, realigned and sorted again. Batches are held for a while, and may come back as views.

    `known` gives at least the alleles that start in an interval, which may reach past the contig's end.
    """
    realigner = _Realigner(reference, known, stats)
    for pieces, too_deep in _by_depth(batches):
        if too_deep:
            yield from realigner.stop_at(int(pieces[0].rows[0, 0]) // TILE * TILE)
            yield from (piece.records for piece in pieces)
        else:
            yield from realigner.add(pieces)
    yield from realigner.stop_at(_END)


def _by_depth(batches: Iterable[Records]) -> Iterator[tuple[list[Surveyed], bool]]:
    """The stream in parts: whole tiles that can be held, or some of one tile that cannot."""
    held: list[Surveyed] = []  # The start of a tile whose depth is still open.
    last_tile, last_size = -1, 0
    for records in filter(len, batches):
        batch = Surveyed.of(records)
        tiles = batch.rows[0] // TILE
        edges = np.concatenate([[0], np.flatnonzero(np.diff(tiles)) + 1, [len(tiles)]])
        sizes = np.diff(records.offsets[edges])
        if tiles[0] == last_tile:
            sizes[0] += last_size
        elif held:
            yield held, False
            held = []
        last_tile, last_size = int(tiles[-1]), int(sizes[-1])
        done = 0
        for tile in np.flatnonzero(sizes > MAX_TILE_BYTES):
            if done < edges[tile]:
                yield [*held, batch.slice(done, edges[tile])], False
                held = []
            done = edges[tile + 1]
            yield [*held, batch.slice(edges[tile], done)], True
            held = []
        if done < edges[-2]:
            yield [*held, batch.slice(done, edges[-2])], False
            held, done = [], edges[-2]
        if done < len(tiles):
            held.append(batch.slice(done, len(tiles)))
    if held:
        yield held, False


class _Realigner:
    """A tile that is too deep is a wall: no read moves into it, and no target or pair reaches across it."""

    def __init__(self, reference: Reference, known: Known, stats: RealignmentStats) -> None:
        self._reference, self._known, self._stats = reference, known, stats
        self._window = Window()
        self._floor = 0
        self._solved = -1

    def add(self, pieces: list[Surveyed]) -> list[Records]:
        self._window.extend(pieces)
        self._solve(int(self._window.starts[-1]) - _AHEAD, _END)
        return self._release(self._solved - _BEHIND)

    def stop_at(self, wall: int) -> list[Records]:
        self._solve(_END, wall)
        self._floor, self._solved = wall + TILE, -1
        return self._release(_END)

    def _release(self, locus: int) -> list[Records]:
        batches, realigned = self._window.release(locus)
        self._stats.keys.extend(realigned)
        return batches

    def _solve(self, until: int, ceiling: int) -> None:
        window = self._window
        for target in find_targets(
            window.starts, window.ends, window.indel_loci, self._known, self._solved, until
        ):
            self._realign(target, ceiling)
        self._solved = until

    def _realign(self, target: Target, ceiling: int) -> None:
        window = self._window
        contig, first = divmod(int(window.starts[target.reads[0]]), 1 << 32)
        last = int(window.ends[target.reads].max()) & POSITION_MASK
        end = min(last + _REFERENCE_MARGIN, self._reference.contigs[contig].length)
        origin = min(max(first - _REFERENCE_MARGIN, 0), end)
        origin_locus = contig << 32 | origin
        bases = self._reference.fetch(Interval(contig, origin, end))
        records = window.take(target.reads)
        pile = Pile(records.data, records.offsets, bases, origin)
        known = [indel._replace(start=indel.start - origin_locus) for indel in target.known]
        for number, placement in place_reads(pile, bases, known).items():
            read = Alignment(records.data[records.offsets[number] : records.offsets[number + 1]])
            position, cigar = origin + placement.start, read.cigar_for(placement, int(pile.lengths[number]))
            if (
                cigar != read.cigar
                and abs(position - read.position) <= MAX_MOVE
                and span(cigar) <= min(span(read.cigar) + MAX_GROWTH, end - position)
                and self._floor <= origin_locus + placement.start < ceiling
                and (template := self._open_template(int(target.reads[number]), read))
            ):
                read, *mates = template.values()
                read.move(
                    position, cigar, pile.bases(number), pile.qualities(number), bases[placement.start :]
                )
                for mate in mates:
                    read.inform(mate)
                for index, member in template.items():
                    window.replace(index, member)

    def _open_template(self, index: int, read: Alignment) -> dict[int, Alignment]:
        """The read and any mate, by index. Empty if a record out of reach may refer to the read."""
        members = [(index, read)]
        if read.flag & PAIRED:
            if not (mate := self._window.find_mate(index, read)):
                return {}
            members.append(mate)
        if any(member.flag & SUPPLEMENTARY or b"SA" in member.tags for _, member in members):
            return {}
        return {at: self._window.latest(at, member) for at, member in members}

"""A gVCF, checked and cut into a compressed slice for each region."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8
from mpiseq.errors import InputError
from mpiseq.formats import zstd
from mpiseq.formats.contigs import unknown_contig
from mpiseq.formats.vcf import gvcf
from mpiseq.storage.urls import Location
from mpiseq.tools.joint._native import BLOCK, REACH, GvcfParser, line_table, packed_blocks
from mpiseq.tools.joint.axis import Axis

_SIZE = struct.Struct("<Q")


class Slice(NamedTuple):
    """A sample's records that touch a region, and perhaps a few more. Reading them may raise zstd.DamagedFrame."""

    packed: bytes
    """Two frames after the size of the first, or nothing."""

    @classmethod
    def of(cls, blocks: NDArray[np.void], lines: U8) -> "Slice":
        if not len(blocks) and not len(lines):
            return cls(b"")
        first = zstd.compress(lines.data)
        return cls(_SIZE.pack(len(first)) + first + zstd.compress(packed_blocks(blocks.view(np.uint8)).data))

    def lines(self) -> bytes:
        return self.packed and zstd.decompress(self.packed[_SIZE.size : self._middle])

    def blocks(self) -> bytes:
        return self.packed and zstd.decompress(self.packed[self._middle :])

    @property
    def _middle(self) -> int:
        return _SIZE.size + int.from_bytes(self.packed[: _SIZE.size], "little")


class Slicer:
    """Reads one file. What it finds out about the sample is complete once the slices are."""

    def __init__(self, location: Location, axis: Axis, x_contig: int | None) -> None:
        self._location, self._axis = location, axis
        self._x = (0, 0) if x_contig is None else (axis.origins[x_contig], axis.origins[x_contig + 1])
        self.has_one_x = False

    def slices(self) -> Iterator[Slice]:
        """For each region in turn."""
        blocks, lines, done = np.empty(0, BLOCK), np.empty(0, np.uint8), 0
        for more_blocks, more_lines, reached in self._parse():
            # numpy would copy the blocks field by field.
            blocks = np.concatenate([blocks.view(np.uint8), more_blocks.view(np.uint8)]).view(BLOCK)
            lines = np.concatenate([lines, more_lines])
            complete = max(done, min(reached // self._axis.region_length, self._axis.region_count))
            edges = np.arange(done, complete + 1) * self._axis.region_length
            offsets, line_starts, line_ends = line_table(lines)
            of_blocks = _overlapping(blocks["start"], blocks["start"] + blocks["length"], edges)
            of_lines = np.append(offsets, len(lines))[_overlapping(line_starts, line_ends, edges)]
            for region in range(complete - done):
                own_blocks = blocks[of_blocks[0, region] : of_blocks[1, region + 1]]
                yield Slice.of(own_blocks, lines[of_lines[0, region] : of_lines[1, region + 1]])
            blocks, lines, done = blocks[of_blocks[0, -1] :], lines[of_lines[0, -1] :], complete

    def _parse(self) -> Iterator[tuple[NDArray[np.void], U8, int]]:
        """Batches of blocks and lines, each with the place before which no later record reaches."""
        has_blocks = False
        with gvcf.reading(self._location) as (header, batches):
            parser = GvcfParser(header.line_count + 1)
            for text in batches:
                try:
                    blocks, lines = parser.parse(text, self._place_of)
                except ValueError as error:
                    raise InputError(f"{self._location}, line {parser.line_number:,}: {error}.") from None
                has_blocks |= len(blocks) > 0
                haploid = blocks["start"][blocks["ploidy"] == 1]
                self.has_one_x |= bool(((self._x[0] <= haploid) & (haploid < self._x[1])).any())
                yield blocks, lines, parser.last_start - REACH
        if not has_blocks:
            raise InputError(
                f"{self._location} has no reference blocks, so it cannot tell the reference from a lack of reads. "
                "Give a gVCF, such as `--gvcf` writes."
            )
        yield np.empty(0, BLOCK), np.empty(0, np.uint8), self._axis.length + self._axis.region_length

    def _place_of(self, name: bytes) -> tuple[int, int]:
        if (number := self._axis.numbers.get(name)) is None:
            raise unknown_contig(name.decode(errors="replace"), str(self._location), self._axis.contigs)
        return int(self._axis.origins[number]), self._axis.contigs[number].length


def _overlapping(starts: I64, ends: I64, edges: I64) -> I64:
    """Two rows: for each edge, how many of the first spans end by it, and from which span on none starts before it."""
    reached, next_starts = np.maximum.accumulate(ends), np.minimum.accumulate(starts[::-1])[::-1]
    return np.stack([np.searchsorted(reached, edges, "right"), np.searchsorted(next_starts, edges)])

"""A sorted BAM or VCF file written in pieces, and indexed without being read again.

The file is a compressed header, the pieces end to end, and `bgzf.EOF`. Each piece's writer notes what the
index needs, with offsets that count from the start of the piece.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

import numpy as np

from mpiseq.arrays import I64, Bool, Bytes
from mpiseq.errors import DamageError
from mpiseq.formats import bgzf
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.bgzf import binning
from mpiseq.formats.bgzf.binning import ROW_TYPES, Scheme, Tables
from mpiseq.formats.contigs import Contig

__all__ = ["PieceIndex", "PieceWriter", "Scheme", "bam_index", "vcf_index"]

_FORMAT: Final = b"mpiseqP1"
_HEADER: Final = struct.Struct("<8s8q")
_UNPLACED: Final = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class PieceIndex:
    scheme: Scheme
    size: int
    """Compressed bytes."""
    count: int
    """Items, placed or not."""
    first_place: int
    last_place: int
    """Where the first and last items start, as numbers that sort like the items."""
    tables: Tables

    def to_bytes(self) -> bytes:
        fields = self.scheme.depth, self.size, self.count, self.first_place, self.last_place
        header = _HEADER.pack(_FORMAT, *fields, *map(len, self.tables))
        return b"".join([header, *(table.tobytes() for table in self.tables)])

    @classmethod
    def from_bytes(cls, packed: Bytes) -> PieceIndex:
        view = np.frombuffer(packed, np.uint8).data
        if len(view) < _HEADER.size or bytes(view[: len(_FORMAT)]) != _FORMAT:
            raise DamageError("a piece's saved index is damaged or from another version; use --restart")
        _, depth, size, count, first_place, last_place, *row_counts = _HEADER.unpack_from(view)
        edges = [_HEADER.size]
        for rows, row_type in zip(row_counts, ROW_TYPES, strict=True):
            edges.append(edges[-1] + rows * row_type.itemsize)
        if min(row_counts) < 0 or edges[-1] != len(view):
            raise DamageError("a piece's saved index has the wrong length; use --restart")
        tables = (
            np.frombuffer(view[start:stop], row_type)
            for (start, stop), row_type in zip(pairwise(edges), ROW_TYPES, strict=True)
        )
        return cls(Scheme(depth), size, count, first_place, last_place, Tables(*tables))


class PieceWriter:
    """Compresses one piece as its items arrive, holding back less than a block.

    Blocks are cut at fixed distances, through items, so neither they nor the index depend on the batches.
    Until `finish`, the offsets in the tables hold a block's number instead of its place.
    """

    def __init__(self, write: Callable[[bytes], object], scheme: Scheme) -> None:
        self._write = write
        self._scheme = scheme
        self._pending = bytearray()
        self._block_sizes = array("q")
        self._tables: list[Tables] = []
        self._length = self._count = self._first_place = self._last_place = 0

    def add(self, data: Bytes, offsets: I64, spans: Spans, mapped: Bool | None = None) -> None:
        """Append the items `data[offsets[i] : offsets[i + 1]]`. Without `mapped`, all count as mapped.

        Raises ValueError unless they continue the order of contig and start, with unplaced items last.
        """
        if len(offsets) != len(spans.starts) + 1 or offsets[0] < 0 or offsets[-1] > len(data):
            raise ValueError("the offsets do not match the data and spans")
        if not len(spans.starts):
            return
        places = np.where(spans.contigs < 0, _UNPLACED, spans.contigs << 32 | spans.starts + 1)
        if (np.diff(places, prepend=self._last_place) < 0).any():
            raise ValueError("the items of a piece are out of order")

        placed = int(np.searchsorted(places, _UNPLACED))
        if placed:
            self._tables.append(
                Tables.of_items(
                    self._scheme,
                    Spans(*(column[:placed] for column in spans)),
                    _numbered_offsets(offsets[: placed + 1] - offsets[0] + self._length),
                    np.ones(placed, np.bool_) if mapped is None else mapped[:placed],
                )
            )
        if not self._count:
            self._first_place = int(places[0])
        self._last_place = int(places[-1])
        self._count += len(places)
        self._append(np.frombuffer(data, np.uint8).data[offsets[0] : offsets[-1]])

    def finish(self) -> PieceIndex:
        self._compress(self._pending)
        self._pending.clear()
        block_places = np.cumsum([0, *self._block_sizes])
        size = int(block_places[-1])
        tables = Tables.concatenate(self._tables).condensed()
        end = _numbered_offsets(np.array(self._length))
        for _, offsets in tables.offset_columns():
            # Readers see the end of the last, short block as the start of whatever follows.
            offsets[:] = np.where(
                offsets == end, size << 16, block_places[offsets >> 16] << 16 | offsets & 0xFFFF
            )
        return PieceIndex(self._scheme, size, self._count, self._first_place, self._last_place, tables)

    def _append(self, data: memoryview) -> None:
        self._length += len(data)
        room = bgzf.BLOCK_SIZE - len(self._pending)
        self._pending += data[:room]
        if len(self._pending) == bgzf.BLOCK_SIZE:
            tail = len(data) - self._length % bgzf.BLOCK_SIZE
            self._compress(self._pending)
            self._compress(data[room:tail])
            self._pending = bytearray(data[tail:])

    def _compress(self, data: Bytes) -> None:
        for block in bgzf.blocks(data):
            self._block_sizes.append(len(block))
            self._write(block)


def bam_index(
    scheme: Scheme, contigs: Sequence[Contig], header_size: int, pieces: Iterable[PieceIndex]
) -> bytes:
    """The index of a BAM file in which these pieces follow `header_size` compressed bytes."""
    tables, unplaced = _merge(scheme, contigs, header_size, pieces)
    return binning.bam_index_file(scheme, tables, len(contigs), unplaced)


def vcf_index(
    scheme: Scheme, contigs: Sequence[Contig], header_size: int, pieces: Iterable[PieceIndex]
) -> bytes:
    """The index of a VCF file in which these pieces follow `header_size` compressed bytes."""
    tables, unplaced = _merge(scheme, contigs, header_size, pieces)
    if unplaced:
        raise ValueError("a variant has no contig")
    return binning.vcf_index_file(scheme, tables, contigs)


def _numbered_offsets(positions: I64) -> I64:
    blocks, within = np.divmod(positions, bgzf.BLOCK_SIZE)
    offsets: I64 = blocks << 16 | within
    return offsets


def _merge(
    scheme: Scheme, contigs: Sequence[Contig], header_size: int, pieces: Iterable[PieceIndex]
) -> tuple[Tables, int]:
    """The tables of the whole file, and its number of unplaced items."""
    filled = [piece for piece in pieces if piece.count]
    if any(piece.scheme != scheme for piece in filled):
        raise ValueError("a piece was written for another binning scheme")
    if any(after.first_place < before.last_place for before, after in pairwise(filled)):
        raise ValueError("the pieces are out of order")
    places = np.cumsum([header_size, *(piece.size for piece in filled)])[:-1]
    tables = Tables.concatenate([piece.tables for piece in filled])
    for number, offsets in tables.offset_columns():
        offsets += np.repeat(places << 16, [len(piece.tables[number]) for piece in filled])
    tables = tables.condensed()
    if (tables.totals["contig"] >= len(contigs)).any():
        raise ValueError("a piece has items on a contig that is not in the reference")
    placed = int(tables.totals["mapped"].sum() + tables.totals["unmapped"].sum())
    return tables, sum(piece.count for piece in filled) - placed

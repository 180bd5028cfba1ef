"""Aligned chunks as the store holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import zstandard

from mpiseq.arrays import I64, U32
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob, Store
from mpiseq.formats.bam import records as sam
from mpiseq.formats.bam.blocks import BLOCK_ROW, BlockError, Labelled, blocks_between, key_range, read_blocks
from mpiseq.formats.bam.records import Records
from mpiseq.tools import duplicates
from mpiseq.tools.regions import GenomeBins

STAGE = "align"
STREAM = "stream"
"""Under this name, the source of a lane's chunks says how it ended."""


class StreamedLane(TypedDict):
    stamp: list[Any] | None
    files: list[str]
    """Their names. The first release did not note them."""
    chunks: int
    reads: int


class ReadCounts(TypedDict):
    templates: int
    reads: int
    bases: int
    mapped: int
    properly_paired: int
    records: int
    unplaced_records: int


class AlignedChunk(TypedDict):
    checksum: int
    """Of the input that it was made from."""
    counts: ReadCounts


class StoredChunk(AlignedChunk):
    unplaced_bytes: int
    longest_span: int
    """Of the records that are not among `long_reads`."""
    long_reads: Blob | None
    """A chunk of the first release has no such field."""
    examined: list[list[int]]
    """Its part of the duplicate metrics."""
    placed: Blob
    """Sorted blocks, in which each record is labelled with its template."""
    block_table: Blob
    unplaced: Blob
    bins: Blob
    signatures: Blob


def count_reads(records: Records, templates: U32, bases: int) -> ReadCounts:
    flags = records.flags()
    primary_flags = flags[flags & (sam.SECONDARY | sam.SUPPLEMENTARY) == 0]
    return ReadCounts(
        templates=int(templates.max(initial=0)) + bool(len(templates)),
        reads=len(primary_flags),
        bases=bases,
        mapped=int(np.count_nonzero(primary_flags & sam.UNMAPPED == 0)),
        properly_paired=int(np.count_nonzero(primary_flags & sam.PROPER_PAIR)),
        records=len(records),
        unplaced_records=int(np.count_nonzero(records.sort_keys() == np.uint64(sam.UNPLACED_KEY))),
    )


def chunk_name(lane: int, ordinal: int) -> str:
    return f"{lane}.{ordinal}"


def stored_chunks(results: Results) -> list[Any]:
    """A sample's chunks, as their sink described them, in input order. A chunk's place in this list is its number."""
    chunks = results[STAGE]
    return [chunks[name] for name in sorted(chunks, key=lambda name: [int(part) for part in name.split(".")])]


@dataclass(frozen=True)
class ChunkStore:
    store: Store
    bins: GenomeBins

    def by_bin(self, bins: Blob) -> I64:
        """Two rows, as `GenomeBins` gave them."""
        return np.frombuffer(zstandard.decompress(self.store.read(bins)), np.int64).reshape(2, -1)

    def signatures(self, chunk: StoredChunk, number: int) -> duplicates.Signatures:
        packed = bytearray(zstandard.decompress(self.store.read(chunk["signatures"])))
        signatures = np.frombuffer(packed, duplicates.SIGNATURE)
        signatures["chunk"] = number
        return signatures

    def placed_between(self, placed: Blob, block_table: bytes, low: int, high: int) -> Labelled:
        """A writable copy of the records with sort keys from `low` to just below `high`."""
        table = blocks_between(np.frombuffer(block_table, BLOCK_ROW), low, high)
        offset = int(table["offset"][0]) if len(table) else 0
        blocks = read_stored_blocks(self.store, placed, offset, int(table["size"].sum()))
        return Labelled.concatenate(
            [block.slice(*key_range(block.records.sort_keys(), low, high)) for block in blocks]
        )


def read_stored_blocks(
    store: Store, blob: Blob, offset: int = 0, size: int | None = None
) -> Iterator[Labelled]:
    with store.open(blob) as file:
        file.seek(blob["offset"] + offset)
        try:
            yield from read_blocks(file.read, blob["size"] if size is None else size)
        except BlockError:
            raise store.damage(blob) from None

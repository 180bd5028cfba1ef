"""Aligned chunks as the store holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

import numpy as np
import zstandard

from mpiseq.arrays import I64, U32
from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.store import Blob, Store
from mpiseq.formats.bam import records as sam
from mpiseq.formats.bam.blocks import (
    BLOCK_ROW,
    BlockError,
    Labelled,
    blocks_between,
    key_range,
    read_blocks,
    write_blocks,
)
from mpiseq.formats.bam.records import Records
from mpiseq.tools import duplicates
from mpiseq.tools.regions import GenomeBins

STAGE = "align"

# A wave reads the blocks that overlap it, so smaller ones waste less at its edges.
_BLOCK_BYTES = 256 << 10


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


class ChunkSink(Protocol):
    def save(
        self,
        sample: str,
        records: Records,
        templates: U32,
        read_groups: list[duplicates.ReadGroupKey],
        *,
        bases: int,
        checksum: int,
    ) -> AlignedChunk:
        """Store records that come grouped by template."""


class StoredChunk(AlignedChunk):
    unplaced_bytes: int
    longest_span: int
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


def stored_chunks(ledger: Ledger, sample: str) -> list[Any]:
    """A sample's chunks, as their sink described them, in input order. A chunk's place in this list is its number."""
    chunks = ledger.results(sample, STAGE)
    return [chunks[name] for name in sorted(chunks, key=lambda name: [int(part) for part in name.split(".")])]


@dataclass(frozen=True)
class ChunkStore:
    store: Store
    bins: GenomeBins

    def save(
        self,
        sample: str,
        records: Records,
        templates: U32,
        read_groups: list[duplicates.ReadGroupKey],
        *,
        bases: int,
        checksum: int,
    ) -> StoredChunk:
        """Store the records sorted, with all that later stages plan by."""
        signatures, examined = duplicates.signatures(records, templates, read_groups)
        keys = records.sort_keys()
        order = np.argsort(keys, kind="stable")
        ordered = Labelled(records.take(order), templates[order].astype(np.uint64))
        placed_count = int(np.count_nonzero(keys < np.uint64(sam.UNPLACED_KEY)))
        placed, unplaced = ordered.slice(0, placed_count), ordered.slice(placed_count, len(ordered))
        placed_blocks, unplaced_blocks = bytearray(), bytearray()
        table = write_blocks([placed], placed_blocks.extend, _BLOCK_BYTES)
        write_blocks([unplaced], unplaced_blocks.extend, _BLOCK_BYTES)
        blobs = self.store.append(
            sample,
            "chunks",
            placed_blocks,
            table.tobytes(),
            unplaced_blocks,
            _compress(self.bins.measure(placed.records).tobytes()),
            _compress(signatures.tobytes()),
        )
        spans = placed.records.spans()
        return StoredChunk(
            checksum=checksum,
            counts=count_reads(records, templates, bases),
            unplaced_bytes=len(unplaced.records.data),
            longest_span=int((spans.ends - spans.starts).max(initial=0)),
            examined=examined.to_json(),
            placed=blobs[0],
            block_table=blobs[1],
            unplaced=blobs[2],
            bins=blobs[3],
            signatures=blobs[4],
        )

    def bin_bytes(self, bins: Blob) -> I64:
        """As `GenomeBins.measure` gave them."""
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


def _compress(data: bytes) -> bytes:
    return zstandard.compress(data, level=1)

"""Known sites on disk, in sorted blocks that a small table finds by position."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple, TypedDict

import numpy as np
import zstandard
from numpy.typing import NDArray

from mpiseq.arrays import I64
from mpiseq.engine.store import Blob, Store
from mpiseq.formats.contigs import Interval
from mpiseq.formats.intervals import CONTIG_STRIDE
from mpiseq.formats.vcf.known_vcf import Rows

VERSION = 2

# A billion rows then need a table of 6 MB.
_BLOCK_ROWS = 8192
_BLOCK = np.dtype([(field, "<i8") for field in ("start", "end", "rows", "offset", "size", "piece")])


class Sites(NamedTuple):
    """0-based, half-open spans on one contig, sorted by start and then by end."""

    starts: I64
    ends: I64


class KnownIndel(NamedTuple):
    """Alleles as the VCF has them, in upper case. `start` is the 0-based position of REF."""

    start: int
    ref: bytes
    alt: bytes


class StoredBlocks(TypedDict):
    blocks: Blob
    """zstd frames, each of the steps between its rows' starts, their lengths, and any lines of alleles."""
    table: Blob


class StoredRows(TypedDict):
    spans: StoredBlocks
    indels: StoredBlocks


def store_rows(store: Store, group: str, rows: Rows) -> StoredRows:
    indels = rows.starts[rows.may_be_indel], rows.ends[rows.may_be_indel], rows.alleles
    blobs = store.append(group, "sites", *_pack(rows.starts, rows.ends), *_pack(*indels))
    return StoredRows(
        spans=StoredBlocks(blocks=blobs[0], table=blobs[1]),
        indels=StoredBlocks(blocks=blobs[2], table=blobs[3]),
    )


def _pack(
    all_starts: I64, all_ends: I64, alleles: NDArray[np.object_] | None = None
) -> tuple[bytearray, bytes]:
    order = np.argsort(all_starts, kind="stable")
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    blocks = bytearray()
    table = []
    for first in range(0, len(order), _BLOCK_ROWS):
        chosen = order[first : first + _BLOCK_ROWS]
        starts, ends = all_starts[chosen], all_ends[chosen]
        numbers = np.concatenate([np.diff(starts, prepend=0), ends - starts]).astype("<i8").tobytes()
        frame = compressor.compress(numbers + (b"" if alleles is None else b"\n".join(alleles[chosen])))
        table.append((starts[0], ends.max(), len(chosen), len(blocks), len(frame), 0))
        blocks += frame
    return blocks, np.array(table, _BLOCK).tobytes()


class KnownSites:
    """The rows of all files together. It can be pickled, and shared by threads."""

    def __init__(self, store: Store, pieces: Sequence[StoredRows]) -> None:
        self._spans = _Blocks(store, [piece["spans"] for piece in pieces])
        self._indels = _Blocks(store, [piece["indels"] for piece in pieces])

    def spans(self, interval: Interval) -> Sites:
        """The whole reference span of each row that overlaps the interval."""
        parts = [spans[:, chosen] for spans, chosen, _ in self._spans.overlapping(interval)]
        starts, ends = np.concatenate([np.empty((2, 0), np.int64), *parts], axis=1)
        order = np.argsort(starts * CONTIG_STRIDE + ends, kind="stable")
        return Sites(starts[order], ends[order])

    def indels(self, interval: Interval) -> list[KnownIndel]:
        """The distinct insertions and deletions of the rows that overlap the interval, sorted."""
        found: set[KnownIndel] = set()
        for spans, chosen, text in self._indels.overlapping(interval):
            lines = text.upper().split(b"\n")
            for row, start in zip(chosen.tolist(), spans[0, chosen].tolist(), strict=True):
                ref, _, alts = lines[row].partition(b"\t")
                found.update(KnownIndel(start, ref, alt) for alt in alts.split(b",") if _is_indel(ref, alt))
        return sorted(found)


def _is_indel(ref: bytes, alt: bytes) -> bool:
    """Whether the alleles differ only by one run of bases that is missing from the shorter."""
    short, long = sorted([ref, alt], key=len)
    if not 0 < len(short) < len(long) or (ref + alt).strip(b"ACGTN"):
        return False
    return long.endswith(short[len(commonprefix([short, long])) :])  # noqa: RUF071


class _Blocks:
    def __init__(self, store: Store, pieces: Sequence[StoredBlocks]) -> None:
        self._store = store
        self._blobs = [piece["blocks"] for piece in pieces]
        tables = [np.frombuffer(store.read(piece["table"]), _BLOCK) for piece in pieces]
        self._table = np.concatenate([np.empty(0, _BLOCK), *tables])
        self._table["piece"] = np.repeat(np.arange(len(tables)), [len(table) for table in tables])

    def overlapping(self, interval: Interval) -> Iterator[tuple[I64, I64, bytes]]:
        """For each block: its starts and ends on the interval's contig, the rows that overlap, and its text."""
        origin = interval.contig * CONTIG_STRIDE
        table = self._table
        near = (table["start"] < origin + interval.end) & (table["end"] > origin + interval.start)
        for _, _, rows, offset, size, piece in table[near].tolist():
            content = self._read(self._blobs[piece], offset, size)
            steps, lengths = np.frombuffer(content, "<i8", 2 * rows).reshape(2, rows)
            starts = np.cumsum(steps) - origin
            ends = starts + lengths
            chosen = np.flatnonzero(np.maximum(starts, interval.start) < np.minimum(ends, interval.end))
            yield np.stack([starts, ends]), chosen, content[steps.nbytes + lengths.nbytes :]

    def _read(self, blob: Blob, offset: int, size: int) -> bytes:
        with self._store.open(blob) as file:
            file.seek(blob["offset"] + offset)
            try:
                return zstandard.decompress(file.read(size))
            except zstandard.ZstdError:
                raise self._store.damage(blob) from None

"""Where a BAI, CSI or CRAI file says that records lie. The layouts are those at samtools.github.io/hts-specs."""

import gzip
import struct
import zlib
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bgzf.binning import Scheme

_COUNT: Final = struct.Struct("<I")
_CSI_HEADER: Final = struct.Struct("<4sIII")
_CHUNK_BYTES: Final = 16
_OFFSET_BYTES: Final = 8
_DEEPEST: Final = 10
_CRAI_COLUMNS: Final = 6


class Chunks(NamedTuple):
    """Runs of records in a BAM file, in its order. Starts and ends are virtual offsets."""

    starts: I64
    ends: I64
    contigs: I64


def bam_chunks(content: bytes) -> Chunks:
    """Of a BAI or CSI file. Raises ValueError if it is neither, or damaged."""
    try:
        by_contig = _chunks_by_contig(_unpacked(content))
    except struct.error:
        raise ValueError("it is cut short") from None
    starts, ends = np.frombuffer(b"".join(by_contig), "<i8").reshape(-1, 2).T
    contigs = np.repeat(np.arange(len(by_contig)), [len(chunks) // _CHUNK_BYTES for chunks in by_contig])
    order = np.argsort(starts)
    return Chunks(starts[order], ends[order], contigs[order])


def cram_slices(content: bytes) -> set[tuple[int, ...]]:
    """Of a CRAI file: each slice's container, its place in that, and its size. Raises ValueError at damage."""
    rows = [line.split() for line in _unpacked(content).splitlines()]
    if any(len(row) != _CRAI_COLUMNS for row in rows):
        raise ValueError("it is no CRAI file")
    return {tuple(map(int, row[3:])) for row in rows}


def _unpacked(content: bytes) -> bytes:
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error):
        raise ValueError("it cannot be unpacked") from None


def _chunks_by_contig(data: bytes) -> list[bytes]:
    is_csi = data.startswith(b"CSI\1")
    if is_csi:
        _, _, depth, extra_bytes = _CSI_HEADER.unpack_from(data)
        scheme, at = Scheme(min(depth, _DEEPEST)), _CSI_HEADER.size + extra_bytes
    elif data.startswith(b"BAI\1"):
        scheme, at = Scheme(), _COUNT.size
    else:
        raise ValueError("it is neither BAI nor CSI")

    def take(size: int) -> bytes:
        nonlocal at
        if (at := at + size) > len(data):
            raise struct.error
        return data[at - size : at]

    def number() -> int:
        return int.from_bytes(take(_COUNT.size), "little")

    by_contig, pseudo_bin = [], scheme.pseudo_bin
    for _ in range(number()):
        chunks = []
        for _ in range(number()):
            is_real = number() != pseudo_bin
            take(_OFFSET_BYTES * is_csi)
            chunks.append(take(_CHUNK_BYTES * number()) * is_real)
        by_contig.append(b"".join(chunks))
        take(0 if is_csi else _OFFSET_BYTES * number())  # The linear index.
    return by_contig

"""An index in one stretch of memory, in the layout that bwa-mem3 attaches to (its `bwa_shm.h`, version 2).

The library can write that itself, but on one thread and on small pages. Here any number of threads and
processes each read pieces of the files straight into huge pages.
"""

import os
import struct
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import ResourceError
from mpiseq.formats.contigs import alt_names
from mpiseq.reference import huge_pages
from mpiseq.reference.layout import MEM2_BLOCK_ROWS, MEM2_HEADER_BYTES, MEM2_SAMPLE_ROWS, part
from mpiseq.system import traffic
from mpiseq.system.files import Receive, mapped

PIECE_BYTES = 2 * huge_pages.HUGE_PAGE

_CACHE_LINE = 64
_HEADER = struct.Struct("<8sIIQ40x")  # Magic, version, sections, size.
_SECTION = struct.Struct("<I4xQQ8x")  # Kind, offset, size.
_SCALARS = struct.Struct("<8q")  # Rows, five counts, sentinel, log2 of the rows per sample.
# C structures. Their pointers are left null: the library sets them in a copy of its own.
_BNTSEQ = struct.Struct("<qiI8xi28x")  # Bases, contigs, seed, holes.
_BNTAMB = struct.Struct("<qic3x")  # Offset, length, letter.
_BNTANN = struct.Struct("<qiiIi16x")  # Offset, length, holes, GI number, whether ALT.


class _Extent(NamedTuple):
    suffix: str
    start: int
    size: int


class Segment:
    """What belongs where, for the index at a prefix."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        """May be changed to that of a copy."""
        sections = [*_transform_sections(prefix), *_reference_sections(prefix), b""]  # Last, no `.0123`.
        self._contents: dict[int, bytes | _Extent] = {}
        self.size = _HEADER.size + len(sections) * _SECTION.size
        table = b""
        for kind, section in enumerate(sections, 1):
            self.size += -self.size % _CACHE_LINE
            self._contents[self.size] = section
            table += _SECTION.pack(kind, self.size, _size_of(section))
            self.size += _size_of(section)
        self._contents[0] = _HEADER.pack(b"BWAMEM2", 2, len(sections), self.size) + table

    @property
    def pieces(self) -> range:
        return range(0, self.size, PIECE_BYTES)

    def fill(self, memory: FileIO, piece: int, receive: Receive | None = None) -> None:
        """Write one of `pieces` into a file in memory of `size` bytes."""
        with huge_pages.fresh_pages(memory.fileno(), piece, min(PIECE_BYTES, self.size - piece)) as pages:
            if receive:
                receive(pages)
            else:
                self._read(piece, pages)

    def view(self, memory: FileIO, piece: int) -> memoryview:
        return mapped(memory.fileno(), piece, min(PIECE_BYTES, self.size - piece))

    def _read(self, piece: int, pages: memoryview) -> None:
        for offset, content in self._contents.items():
            start, end = max(offset, piece), min(offset + _size_of(content), piece + len(pages))
            if start >= end:
                continue
            target = pages[start - piece : end - piece]
            if isinstance(content, bytes):
                target[:] = content[start - offset : end - offset]
            else:
                _read_into(target, part(self.prefix, content.suffix), content.start + start - offset)


def _size_of(content: bytes | _Extent) -> int:
    return len(content) if isinstance(content, bytes) else content.size


def _read_into(target: memoryview, path: Path, offset: int) -> None:
    with traffic.waiting(traffic.INDEX_READ, len(target)), path.open("rb", buffering=0) as file:
        while target:
            count = os.preadv(file.fileno(), [target], offset)
            if not count:
                raise ResourceError(f"{path.resolve()} is cut short. Delete that index, and run again.")
            target, offset = target[count:], offset + count


def _transform_sections(prefix: Path) -> list[bytes | _Extent]:
    suffix = ".bwt.2bit.64"
    path = part(prefix, suffix)
    header, sentinel = bytearray(MEM2_HEADER_BYTES), bytearray(8)
    _read_into(memoryview(header), path, 0)
    rows, *counts = struct.unpack("<6q", header)
    samples = rows // MEM2_SAMPLE_ROWS + 1
    blocks = _Extent(suffix, MEM2_HEADER_BYTES, _CACHE_LINE * (rows // MEM2_BLOCK_ROWS + 1))
    high_bytes = _Extent(suffix, blocks.start + blocks.size, samples)
    low_words = _Extent(suffix, high_bytes.start + high_bytes.size, 4 * samples)
    _read_into(memoryview(sentinel), path, low_words.start + low_words.size)
    first_rows = [count + 1 for count in counts]  # Row 0 is the empty suffix.
    sample_shift = MEM2_SAMPLE_ROWS.bit_length() - 1
    scalars = _SCALARS.pack(rows, *first_rows, int.from_bytes(sentinel, "little"), sample_shift)
    return [scalars, blocks, high_bytes, low_words]


def _reference_sections(prefix: Path) -> list[bytes | _Extent]:
    totals, *lines = part(prefix, ".ann").read_bytes().rstrip().split(b"\n")
    bases, contig_count, seed = map(int, totals.split())
    alt = part(prefix, ".alt")
    alts = alt_names(alt.read_bytes() if alt.exists() else b"")
    contigs, names = [], []
    for title, extent in zip(lines[::2], lines[1::2], strict=True):
        number, name, description = [*title.split(b" ", 2), b""][:3]
        contigs.append(_BNTANN.pack(*map(int, extent.split()), int(number), name in alts))
        names.append(b"%s\0%s\0" % (name, b"" if description == b"(null)" else description))
    holes = [
        _BNTAMB.pack(int(offset), int(length), letter)
        for offset, length, letter in map(bytes.split, part(prefix, ".amb").read_bytes().splitlines()[1:])
    ]
    return [
        _BNTSEQ.pack(bases, contig_count, seed, len(holes)),
        *map(b"".join, (holes, contigs, names)),
        _Extent(".pac", 0, bases // 4 + 1),
    ]

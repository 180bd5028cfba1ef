"""A sorted CRAM 3.0 file written in pieces, and indexed without being read again.

The file is `cram_header`, the pieces end to end, and `CRAM_EOF`.
"""

import gzip
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Final, NamedTuple

from mpiseq.arrays import equal_runs
from mpiseq.errors import DamageError
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.fasta.reference import Reference

CRAM_EOF: Final = bytes.fromhex(
    "0f000000ffffffff0fe0454f4600000000010005bdd94f0001000606010001000100ee63014b"
)

_FILE_DEFINITION: Final = b"CRAM\3\0" + bytes(20)
_INTEGER: Final = struct.Struct("<i")
_INDEX_FORMAT: Final = b"mpiseqC1"
_INDEX_HEADER: Final = struct.Struct("<8sq")
_OFFSET_COLUMN: Final = 3


class Container(NamedTuple):
    start: int
    end: int
    records: int
    bases: int
    blocks_start: int
    slices: list[int]
    """Where each starts, from `blocks_start`."""


def cram_header(header_text: str, reference: Reference) -> bytes:
    """The file definition and the header's container. htslib's own would hold the path of our FASTA."""
    if missing := [name for name, _, md5 in reference.contigs if not md5]:
        raise ValueError(f"CRAM needs the checksum of contig {missing[0]}")
    text = header_text.encode()
    content = _INTEGER.pack(len(text)) + text
    # Method (raw), content type (file header) and content id, then the stored and the raw size.
    block = _with_crc(bytes(3) + 2 * _itf8(len(content)) + content)
    # Contig, start, span, records, record counter and bases, then one block with its landmark.
    container = _with_crc(_INTEGER.pack(len(block)) + bytes(6) + b"\1\1\0")
    return _FILE_DEFINITION + container + block


def index_rows(found: Iterable[Container], spans: Spans) -> bytes:
    """The `.crai` rows of containers of one slice each, which hold sorted records with these spans."""
    rows, done = [], 0
    for container in found:
        (landmark,) = container.slices
        place = container.start, landmark, container.end - container.blocks_start - landmark
        contigs, starts, ends = (column[done : done + container.records] for column in spans)
        for first, stop in equal_runs(contigs):
            extent = (
                (starts[first] + 1, ends[first:stop].max() - starts[first]) if contigs[first] >= 0 else (0, 1)
            )
            rows.append(b"%d\t%d\t%d\t%d\t%d\t%d\n" % (contigs[first], *extent, *place))
        done += container.records
    return b"".join(rows)


def piece_index(rows: bytes, size: int) -> bytes:
    """From `.crai` rows whose offsets count from the piece's start."""
    return _INDEX_HEADER.pack(_INDEX_FORMAT, size) + rows


def cram_index(header_size: int, indexes: Iterable[bytes]) -> bytes:
    """The `.crai` of a file in which the pieces with these indexes follow `header_size` bytes."""
    rows = []
    offset = header_size
    for index in indexes:
        if len(index) < _INDEX_HEADER.size or not index.startswith(_INDEX_FORMAT):
            raise DamageError("a piece's saved index is damaged or from another version; use --restart")
        rows.append(_shifted(index[_INDEX_HEADER.size :], offset))
        offset += _INDEX_HEADER.unpack_from(index)[1]
    return gzip.compress(b"".join(rows), mtime=0)


def containers(cram: BinaryIO, start: int | None = None) -> Iterator[Container]:
    """Those of a CRAM 3 file from `start`, or else after the header's, to its end. Raises ValueError at damage."""
    size = cram.seek(0, os.SEEK_END)
    at = _container_at(cram, len(_FILE_DEFINITION)).end if start is None else start
    while at != size:
        yield (container := _container_at(cram, at))
        at = container.end


def header_size(cram: BinaryIO) -> int:
    """Of the header's text, or its container if that is larger. Raises ValueError at damage."""
    container = _container_at(cram, len(_FILE_DEFINITION))
    cram.read(2)  # The first block's method and content type.
    _content_id, _stored, unpacked = (_read_number(cram, 4) for _ in range(3))
    return max(unpacked, container.end - container.start)


def _read_number(cram: BinaryIO, most_extra_bytes: int) -> int:
    """ITF-8 or LTF-8, in which leading ones count the bytes that follow. Exact below 2^28."""
    first = cram.read(1)
    if not first:
        raise ValueError("its last container is cut short")
    extra = min(most_extra_bytes, 8 - (first[0] ^ 0xFF).bit_length())
    return (first[0] & 0x7F >> extra) << 8 * extra | int.from_bytes(cram.read(extra), "big")


def _container_at(cram: BinaryIO, offset: int) -> Container:
    cram.seek(offset)
    size = int.from_bytes(cram.read(_INTEGER.size), "little")
    _contig, _start, _span, records, _counter, bases, _blocks, landmarks = (
        _read_number(cram, most_extra_bytes) for most_extra_bytes in (4, 4, 4, 4, 8, 8, 4, 4)
    )
    slices = [_read_number(cram, 4) for _ in range(min(landmarks, 1 << 16))]
    blocks_start = cram.tell() + 4
    cram.seek(offset)
    header = cram.read(blocks_start - offset)
    if _with_crc(header[:-4]) != header:
        raise ValueError(f"the container at byte {offset} has a wrong checksum")
    return Container(offset, blocks_start + size, records, bases, blocks_start, slices)


def _itf8(value: int) -> bytes:
    """The shortest form, which htslib assumes when it skips the header's padding."""
    for extra in range(4):
        if value < 1 << 7 * (extra + 1):
            return ((0xFF00 >> extra & 0xFF) << 8 * extra | value).to_bytes(extra + 1, "big")
    return (0xF << 28 | value >> 4).to_bytes(4, "big") + bytes([value & 0xF])


def _with_crc(content: bytes) -> bytes:
    return content + struct.pack("<I", zlib.crc32(content))


def _shifted(rows: bytes, distance: int) -> bytes:
    table = [row.split(b"\t") for row in rows.splitlines()]
    for fields in table:
        fields[_OFFSET_COLUMN] = b"%d" % (int(fields[_OFFSET_COLUMN]) + distance)
    return b"".join(b"\t".join(fields) + b"\n" for fields in table)

"""A sorted CRAM 3.0 file written in pieces, and indexed without being read again.

The file is `cram_header`, the pieces end to end, and `CRAM_EOF`.
"""

import gzip
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Final, NamedTuple

from mpiseq.errors import DamageError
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


def piece_index(rows: bytes, start: int, end: int) -> bytes:
    """From the `.crai` rows of a file in which the piece lies between these offsets."""
    return _INDEX_HEADER.pack(_INDEX_FORMAT, end - start) + _shifted(rows, -start)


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


def containers(cram: BinaryIO) -> Iterator[Container]:
    """Those of a CRAM 3 file that follow the header's, the EOF container too. Raises ValueError at damage."""
    size = cram.seek(0, os.SEEK_END)
    container = _container_at(cram, len(_FILE_DEFINITION))
    while container.end != size:
        container = _container_at(cram, container.end)
        yield container


def _container_at(cram: BinaryIO, offset: int) -> Container:
    cram.seek(offset)
    header = bytearray(cram.read(_INTEGER.size))

    def number(most_extra_bytes: int) -> int:
        """ITF-8 or LTF-8, in which leading ones count the bytes that follow. Exact below 2^28."""
        first = cram.read(1)
        if not first:
            raise ValueError(f"the container at byte {offset} is cut short")
        extra = min(most_extra_bytes, 8 - (first[0] ^ 0xFF).bit_length())
        rest = cram.read(extra)
        header.extend(first + rest)
        return (first[0] & 0x7F >> extra) << 8 * extra | int.from_bytes(rest, "big")

    _contig, _start, _span, records, _counter, bases, _blocks, landmarks = map(
        number, (4, 4, 4, 4, 8, 8, 4, 4)
    )
    for _ in range(min(landmarks, 1 << 16)):
        number(4)
    if _with_crc(bytes(header)) != header + cram.read(4):
        raise ValueError(f"the container at byte {offset} has a wrong checksum")
    return Container(offset, cram.tell() + int.from_bytes(header[: _INTEGER.size], "little"), records, bases)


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

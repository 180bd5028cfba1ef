"""BGZF: gzip in independent blocks, so that files can be joined and entered at any block."""

import struct
from pathlib import Path
from typing import Final

import deflate
import numpy as np

from mpiseq.arrays import Bytes

BLOCK_SIZE: Final = 0xFF00
"""Uncompressed bytes in a full block. Even incompressible ones then fit the format's 64 KiB."""

EOF: Final = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

# On real reads this makes a BAM 4 to 7% larger than samtools' default, in half the time.
_LEVEL: Final = 4
FASTEST: Final = 1
"""Half the time again, for a file that is 5% larger still."""
_HEADER: Final = EOF[:16]
_FRAME_SIZE: Final = len(_HEADER) + 2 + 8


def blocks(data: Bytes, level: int = _LEVEL) -> list[bytes]:
    """One block for each BLOCK_SIZE bytes, and one for any that remain."""
    view = np.frombuffer(data, np.uint8).data
    return [_block(view[start : start + BLOCK_SIZE], level) for start in range(0, len(view), BLOCK_SIZE)]


def compress(data: Bytes, level: int = _LEVEL) -> bytes:
    """Whole blocks, without the EOF block. One version of libdeflate always gives the same bytes."""
    return b"".join(blocks(data, level))


def lacks_end(path: Path) -> bool:
    """Whether a regular file is BGZF that was cut between two blocks, which leaves valid gzip."""
    with path.open("rb") as file:
        start = file.read(len(_HEADER))
        file.seek(max(0, path.stat().st_size - len(EOF)))
        return is_cut(start, file.read())


def is_cut(first_bytes: bytes, last_bytes: bytes) -> bool:
    """The same, from the two ends of a file."""
    is_bgzf = first_bytes[:4] == _HEADER[:4] and first_bytes[10 : len(_HEADER)] == _HEADER[10:]
    return is_bgzf and not last_bytes.endswith(EOF)


def _block(data: memoryview, level: int) -> bytes:
    body = deflate.deflate_compress(data, level)
    size = struct.pack("<H", len(body) + _FRAME_SIZE - 1)
    return b"".join([_HEADER, size, body, struct.pack("<II", deflate.crc32(data), len(data))])

"""Records in intermediate files and messages: compressed blocks that can be read one at a time."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import zstandard
from numpy.typing import NDArray

from mpiseq.arrays import I64, U64, cut_by_size
from mpiseq.formats import zstd
from mpiseq.formats.bam import _columns
from mpiseq.formats.bam.records import Records

BLOCK_ROW: Final = np.dtype([("first_key", "<u8"), ("last_key", "<u8"), ("offset", "<i8"), ("size", "<i8")])
BlockTable = NDArray[np.void]

_SIZE = struct.Struct("<Q")
_IN_COLUMNS = 1 << 63
"""In a block's count of labels. Version 1 of the checkpoint has blocks of whole records."""


class BlockError(ValueError):
    """A block differs from what was written."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """Records that each carry a number, such as that of their template."""

    records: Records
    labels: U64

    @classmethod
    def concatenate(cls, batches: Sequence[Labelled]) -> Labelled:
        labels = np.concatenate([np.empty(0, np.uint64), *(batch.labels for batch in batches)])
        return cls(Records.concatenate([batch.records for batch in batches]), labels)

    def __len__(self) -> int:
        return len(self.records)

    def slice(self, start: int, stop: int) -> Labelled:
        return Labelled(self.records.slice(start, stop), self.labels[start:stop])

    def take(self, indices: I64) -> Labelled:
        return Labelled(self.records.take(indices), self.labels[indices])


def pack(batch: Labelled) -> bytes:
    """One zstd frame with a checksum. Each column ends a block of it, so that it gets a code of its own."""
    labels = _SIZE.pack(_IN_COLUMNS | len(batch)) + batch.labels.view(np.uint8).reshape(-1, 8).T.tobytes()
    stream = zstd.codecs.compressor.compressobj(len(labels) + len(batch.records.data))
    parts = [stream.compress(labels)]
    for column in _columns.split(batch.records.data, batch.records.offsets):
        parts += stream.compress(column.data), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return b"".join([*parts, stream.flush()])


def unpack(frame: bytes) -> Labelled:
    try:
        data = np.frombuffer(zstd.decompress(frame), np.uint8)
        is_in_columns, count = divmod(_SIZE.unpack_from(data.data)[0], _IN_COLUMNS)
        labels, records = data[_SIZE.size :][: 8 * count], data[_SIZE.size + 8 * count :]
        if is_in_columns:
            labels, records = labels.reshape(8, count).T.ravel(), _columns.join(records, count)
        return Labelled(Records.parse(records), labels.view(np.uint64))
    except (ValueError, struct.error) as error:
        raise BlockError(str(error)) from error


def write_blocks(
    batches: Iterable[Labelled], write: Callable[[bytes], object], block_bytes: int
) -> BlockTable:
    """Write sorted records, and return a table for finding them again by sort key."""
    rows = []
    offset = 0
    for batch in batches:
        keys = batch.records.sort_keys()
        for start, stop in cut_by_size(np.diff(batch.records.offsets), block_bytes):
            frame = pack(batch.slice(start, stop))
            write(_SIZE.pack(len(frame)) + frame)
            rows.append((keys[start], keys[stop - 1], offset, _SIZE.size + len(frame)))
            offset += _SIZE.size + len(frame)
    return np.array(rows, BLOCK_ROW)


def read_blocks(read: Callable[[int], bytes], size: int) -> Iterator[Labelled]:
    """The blocks in the next `size` bytes."""
    while size:
        frame_size = int.from_bytes(read(_SIZE.size), "little")
        size -= _SIZE.size + frame_size
        if size < 0 or not frame_size:
            raise BlockError("a block has the wrong length")
        yield unpack(read(frame_size))


def blocks_between(table: BlockTable, low: int, high: int) -> BlockTable:
    """The rows of the blocks that may hold sort keys from `low` to just below `high`."""
    return table[(table["last_key"] >= np.uint64(low)) & (table["first_key"] < np.uint64(high))]


def key_range(keys: U64, low: int, high: int) -> tuple[int, int]:
    """The start and stop of the sorted `keys` from `low` to just below `high`."""
    start, stop = np.searchsorted(keys, np.array([low, high], np.uint64)).tolist()
    return start, stop

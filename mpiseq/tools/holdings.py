"""The records of one sample that a rank holds for its stripes: sorted runs, in compressed blocks on its shelf."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64, U64, cut_by_size
from mpiseq.formats.bam.blocks import BLOCK_ROW, BlockTable, Labelled, blocks_between, pack, unpack
from mpiseq.system.shelf import Shelf
from mpiseq.tools.sorting import Sorter
from mpiseq.tools.stripes import Stripes

BLOCK_BYTES = 256 << 10


class Selection(NamedTuple):
    batch: Labelled
    indices: I64


class Holdings:
    """First add runs, then `close` them, and then read. Records that tie stay in the order in which they came."""

    def __init__(self, stripes: Stripes, shelf: Shelf) -> None:
        self._stripes, self._shelf = stripes, shelf
        self.run_count = 0
        self._blocks: list[BlockTable] = []
        self._table: BlockTable = np.empty(0, BLOCK_ROW)
        self._freed_below = 0
        self._lock = threading.Lock()

    def cut_into_blocks(self, batch: Labelled) -> list[Selection]:
        """In order. No block spans two stripes, or it would seem to hold something of all that lie between."""
        keys = batch.records.sort_keys()
        order = np.argsort(keys, kind="stable")
        sizes = np.diff(batch.records.offsets)[order]
        return [
            Selection(batch, order[first + start : first + stop])
            for first, last in self._stripes.runs(keys[order])
            for start, stop in cut_by_size(sizes[first:last], BLOCK_BYTES)
        ]

    def keep(self, block: Selection) -> BlockTable:
        """In any thread."""
        return self._keep(block.batch.take(block.indices))

    def add_run(self, kept: Iterable[BlockTable]) -> None:
        self._blocks.append(_joined(kept))
        self.run_count += 1

    def close(self) -> None:
        self._table, self._blocks = _joined(self._blocks), []

    def bytes_between(self, lows: U64, highs: U64) -> I64:
        """Of the blocks that reach into each range of keys."""

        def bytes_below(column: str, keys: U64) -> I64:
            order = np.argsort(self._table[column])
            running: I64 = np.cumsum(np.append(0, self._table["size"][order]))
            return running[np.searchsorted(self._table[column][order], keys)]

        return bytes_below("first_key", highs) - bytes_below("last_key", lows)

    @property
    def size(self) -> int:
        return int(self._table["size"].sum())

    def frames(self, low: int, high: int, skipped: int, most_bytes: int) -> tuple[list[bytes], bool]:
        """The next blocks that may hold sort keys from `low` to just below `high`, and whether more follow."""
        if low < self._freed_below:
            raise ValueError("these records have been freed")
        rows = blocks_between(self._table, low, high)[skipped:]
        count = 1 + int(np.searchsorted(np.cumsum(rows["size"]), most_bytes))
        return [self._shelf.get(*item) for item in _items(rows[:count])], count < len(rows)

    def free_below(self, key: int) -> None:
        with self._lock:
            before, self._freed_below = self._freed_below, max(self._freed_below, key)
        ends = self._table["last_key"]
        self._shelf.free(_items(self._table[(ends >= np.uint64(before)) & (ends < np.uint64(key))]))

    def merge_runs(
        self, memory_bytes: int, folder: Path, map_stripes: Callable[..., Iterable[BlockTable]]
    ) -> None:
        """Make one of them all. A region reads a block of every run, however little of it is in there."""

        def merged(keys: tuple[int, int]) -> BlockTable:
            rows = blocks_between(self._table, *keys)
            with contextlib.closing(Sorter(memory_bytes, folder)) as sorter:
                for item in _items(rows):
                    sorter.add(unpack(self._shelf.get(*item)))
                self._shelf.free(_items(rows))
                sorter.finish()
                return _joined(map(self._keep, _in_blocks(sorter.between(*keys))))

        self._table, self.run_count = _joined(map_stripes(merged, self._stripes.key_ranges())), 1

    def _keep(self, block: Labelled) -> BlockTable:
        keys, frame = block.records.sort_keys(), pack(block)
        return np.array([(keys[0], keys[-1], self._shelf.put(frame), len(frame))], BLOCK_ROW)


def _in_blocks(batches: Iterable[Labelled]) -> Iterator[Labelled]:
    for batch in batches:
        for start, stop in cut_by_size(np.diff(batch.records.offsets), BLOCK_BYTES):
            yield batch.slice(start, stop)


def _joined(tables: Iterable[BlockTable]) -> BlockTable:
    return np.frombuffer(b"".join(table.tobytes() for table in tables), BLOCK_ROW)


def _items(rows: BlockTable) -> list[tuple[int, int]]:
    items: list[tuple[int, int]] = rows[["offset", "size"]].tolist()
    return items

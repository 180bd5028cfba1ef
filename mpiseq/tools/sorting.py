"""Sorting records by key and then by label: in memory where they fit, and through disk where they do not."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mpiseq.arrays import U64, cut_by_size
from mpiseq.formats.bam.blocks import (
    BlockTable,
    Labelled,
    blocks_between,
    key_range,
    read_blocks,
    write_blocks,
)
from mpiseq.system.spill import SpillFile

_BATCH_BYTES = 1 << 20
_SPILL_BLOCK_BYTES = 128 << 10
_MOST_RUNS_IN_A_MERGE = 32
_ALL_KEYS = (0, (1 << 64) - 1)


class _Sorted:
    """A batch with its order worked out. Records are only copied when they are asked for."""

    def __init__(self, batch: Labelled) -> None:
        keys = batch.records.sort_keys()
        self._batch = batch
        self._order = np.lexsort((batch.labels, keys))
        self._keys = keys[self._order]

    def between(self, low: int, high: int) -> Iterator[Labelled]:
        order = self._order[slice(*key_range(self._keys, low, high))]
        offsets = self._batch.records.offsets
        for start, stop in cut_by_size(offsets[order + 1] - offsets[order], _BATCH_BYTES):
            yield self._batch.take(order[start:stop])


class _Run:
    """Sorted records on disk. Its level counts the merges behind it."""

    def __init__(self, batches: Iterable[Labelled], folder: Path, level: int) -> None:
        self.level = level
        self.file = SpillFile(folder)
        self._table: BlockTable = write_blocks(batches, self.file.write, _SPILL_BLOCK_BYTES)

    def between(self, low: int, high: int) -> Iterator[Labelled]:
        for _, _, offset, size in blocks_between(self._table, low, high).tolist():
            for block in read_blocks(BytesIO(self.file.read(offset, size)).read, size):
                yield block.slice(*key_range(block.records.sort_keys(), low, high))


class Sorter:
    """Add batches; call `finish`; then read any ranges, from any threads. Ties stay in the order added."""

    def __init__(self, memory_bytes: int, folder: Path) -> None:
        self._memory_bytes = memory_bytes
        self._folder = folder
        self._held: list[Labelled] = []
        self._held_bytes = 0
        self._runs: list[_Run] = []
        self._in_memory: _Sorted | None = None

    def add(self, batch: Labelled) -> None:
        if self._held and self._held_bytes + len(batch.records.data) > self._memory_bytes:
            self._spill()
        self._held.append(batch)
        self._held_bytes += len(batch.records.data)

    def finish(self) -> None:
        if self._runs:
            self._spill()
        else:
            self._in_memory = self._sort_held()

    def between(self, low: int, high: int) -> Iterator[Labelled]:
        """The records with sort keys from `low` to just below `high`, in order."""
        if self._in_memory:
            return self._in_memory.between(low, high)
        return _merge([run.between(low, high) for run in self._runs])

    def close(self) -> None:
        self._in_memory = None
        for run in self._runs:
            run.file.close()

    def _sort_held(self) -> _Sorted:
        joined = Labelled.concatenate(self._held)
        self._held, self._held_bytes = [], 0
        return _Sorted(joined)

    def _spill(self) -> None:
        self._runs.append(_Run(self._sort_held().between(*_ALL_KEYS), self._folder, level=0))
        while len(last := self._runs[-_MOST_RUNS_IN_A_MERGE:]) == _MOST_RUNS_IN_A_MERGE:
            if last[0].level != last[-1].level:
                break
            merged = _Run(_merge([run.between(*_ALL_KEYS) for run in last]), self._folder, last[0].level + 1)
            self._runs[-_MOST_RUNS_IN_A_MERGE:] = [merged]
            for run in last:
                run.file.close()


class _Head(NamedTuple):
    batch: Labelled
    keys: U64
    rest: Iterator[Labelled]


def _merge(runs: Sequence[Iterator[Labelled]]) -> Iterator[Labelled]:
    heads = [head for run in runs if (head := _next_head(run))]
    while heads:
        # Nothing that is still on disk can come before the earliest of the heads' last records.
        key, label, earliest = min((head.keys[-1], head.batch.labels[-1], n) for n, head in enumerate(heads))
        ready, remaining = [], []
        for number, (batch, keys, rest) in enumerate(heads):
            start, stop = key_range(keys, int(key), int(key) + 1)
            ties: Literal["left", "right"] = "right" if number <= earliest else "left"
            count = start + int(np.searchsorted(batch.labels[start:stop], label, ties))
            ready.append(batch.slice(0, count))
            if count < len(batch):
                remaining.append(_Head(batch.slice(count, len(batch)), keys[count:], rest))
            elif head := _next_head(rest):
                remaining.append(head)
        heads = remaining
        yield from _Sorted(Labelled.concatenate(ready)).between(*_ALL_KEYS)


def _next_head(run: Iterator[Labelled]) -> _Head | None:
    return next((_Head(batch, batch.records.sort_keys(), run) for batch in run if len(batch)), None)

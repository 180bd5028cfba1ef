"""The results of a stage that has too many tasks for the root to keep them whole."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.lines import PLACE, SavedLines

_NAME = re.compile(r"([0-9]+)\.([0-9]+)")
_NO_ROW = -1


def stream_and_ordinal(task: object) -> tuple[int, int] | None:
    """Of a task that is named STREAM.ORDINAL."""
    match = isinstance(task, str) and _NAME.fullmatch(task)
    return (int(match[1]), int(match[2])) if match else None


class ResultTable(Mapping[str, Any]):
    """Of each result, only where its line is in the checkpoint, and its figures. The order is by stream and ordinal.

    A figure is an integer or the size of a blob, outside any list. It is named by its path, as in `counts.reads`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0
        self._rows: defaultdict[int, array[int]] = defaultdict(partial(array, "i"))
        """For each stream, by ordinal. Rows are in the order of arrival."""
        self._offsets, self._sizes = array("q"), array("I")
        self._figures: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))

    def add(self, task: str, result: Mapping[str, Any], offset: int, size: int) -> None:
        stream, ordinal = map(int, task.split("."))
        rows, row = self._rows[stream], len(self._offsets)
        if ordinal >= len(rows):
            rows.extend(array("i", [_NO_ROW]) * (ordinal + 1 - len(rows)))
        self._count += rows[ordinal] == _NO_ROW
        rows[ordinal] = row
        self._offsets.append(offset)
        self._sizes.append(size)
        self._add_figures(row, "", result)

    def _add_figures(self, row: int, prefix: str, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            if type(value) is dict:
                if "crc32" not in value:
                    self._add_figures(row, f"{prefix}{name}.", value)
                    continue
                value = value["size"]
            elif type(value) is not int:
                continue
            column = self._figures[prefix + name]
            if len(column) < row:
                column.frombytes(bytes(column.itemsize * (row - len(column))))
            try:
                column.append(value)
            except OverflowError:
                self._figures[prefix + name] = array("q", column) + array("q", [value])

    def discard(self, task: str) -> None:
        if (place := stream_and_ordinal(task)) and task in self:
            self._rows[place[0]][place[1]] = _NO_ROW
            self._count -= 1

    def __len__(self) -> int:
        return self._count

    def __contains__(self, task: object) -> bool:
        return self._row(task) != _NO_ROW

    def __iter__(self) -> Iterator[str]:
        for stream, rows in sorted(self._rows.items()):
            yield from (f"{stream}.{ordinal}" for ordinal, row in enumerate(rows) if row != _NO_ROW)

    def __getitem__(self, task: str) -> Any:
        if (row := self._row(task)) == _NO_ROW:
            raise KeyError(task)
        return SavedLines(self._path, np.array([(self._offsets[row], self._sizes[row])], PLACE), range(1))[0]

    def _row(self, task: object) -> int:
        stream, ordinal = stream_and_ordinal(task) or (-1, 0)
        rows = self._rows.get(stream, ())
        return rows[ordinal] if ordinal < len(rows) else _NO_ROW

    def lines(self) -> SavedLines[Any]:
        order = self._order()
        places = np.empty(len(order), PLACE)
        places["offset"], places["size"] = np.asarray(self._offsets)[order], np.asarray(self._sizes)[order]
        return SavedLines(self._path, places, range(len(order)))

    def column(self, figure: str) -> I64:
        """Zero where a result lacks it."""
        values, kept = np.zeros(len(self._offsets), np.int64), self._figures.get(figure, ())
        values[: len(kept)] = kept
        return values[self._order()]

    def ordinals(self) -> dict[int, I64]:
        """Those that each stream has, in order."""
        return {
            stream: np.flatnonzero(np.array(rows) != _NO_ROW) for stream, rows in sorted(self._rows.items())
        }

    def _order(self) -> I64:
        rows = np.concatenate([np.empty(0, np.int32), *(rows for _, rows in sorted(self._rows.items()))])
        return np.extract(rows != _NO_ROW, rows)

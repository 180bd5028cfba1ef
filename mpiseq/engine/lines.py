"""The checkpoint's lines, and results that are read from them only when needed."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mpiseq.errors import DamageError

T = TypeVar("T")

PLACE = np.dtype([("offset", "<i8"), ("size", "<u4")])

_ENCODER = json.JSONEncoder(separators=(",", ":"))
_BEFORE_CHECKSUM = b',"crc32":'


def encode(entry: dict[str, Any]) -> bytes:
    text = _ENCODER.encode(entry).encode()
    return b"%b%b%d}\n" % (text[:-1], _BEFORE_CHECKSUM, zlib.crc32(text))


def decode(line: bytes) -> dict[str, Any] | None:
    """None for a line that is torn or damaged. Its task then counts as unfinished."""
    fields, _, checksum = line.rstrip().rpartition(_BEFORE_CHECKSUM)
    text = fields + b"}"
    return json.loads(text) if fields and checksum == b"%d}" % zlib.crc32(text) else None


class SavedLines(Sequence[T]):
    """Results as places in the checkpoint. Slices travel at 12 bytes a result, and any rank can read them."""

    def __init__(
        self, path: Path, places: NDArray[np.void], numbers: range, field: Sequence[str] = ()
    ) -> None:
        self._path, self._places, self._field = path, places, field
        self.numbers = numbers
        """Of its results, in the sequence that it was cut from."""

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> SavedLines[T]: ...
    def __getitem__(self, index: int | slice) -> T | SavedLines[T]:
        if isinstance(index, slice):
            return SavedLines(self._path, self._places[index], self.numbers[index], self._field)
        start = range(len(self))[index]
        (result,) = self[start : start + 1]
        return result

    def __iter__(self) -> Iterator[T]:
        return (result for _, result in self.items())

    def items(self) -> Iterator[tuple[str, T]]:
        """With the names of their tasks."""
        if not self:
            return
        with self._path.open("rb", buffering=0) as file:
            for offset, size in zip(self._places["offset"], self._places["size"], strict=True):
                entry = decode(os.pread(file.fileno(), size, offset))
                if not entry or "done" not in entry:
                    raise DamageError(
                        f"{self._path} is damaged at byte {offset}. The same command redoes the work behind it."
                    )
                yield entry["done"][2], reduce(getitem, self._field, entry["result"])

    def share(self, part: int, parts: int) -> SavedLines[T]:
        """One of so many runs of neighbours."""
        return self[len(self) * part // parts : len(self) * (part + 1) // parts]

    def field(self, *names: str) -> SavedLines[Any]:
        """That part of each result."""
        return SavedLines(self._path, self._places, self.numbers, (*self._field, *names))

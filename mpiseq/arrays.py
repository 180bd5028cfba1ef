"""Names for the array types that pass between modules, and the array helpers they share."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bool: TypeAlias = NDArray[np.bool_]
U8: TypeAlias = NDArray[np.uint8]
U16: TypeAlias = NDArray[np.uint16]
U32: TypeAlias = NDArray[np.uint32]
U64: TypeAlias = NDArray[np.uint64]
I32: TypeAlias = NDArray[np.int32]
I64: TypeAlias = NDArray[np.int64]
F64: TypeAlias = NDArray[np.float64]
Bytes: TypeAlias = bytes | bytearray | memoryview | U8


def equal_runs(values: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of equal neighbours."""
    if len(values):
        yield from pairwise([0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)])


def ranges(starts: I64, stops: I64) -> tuple[I64, I64]:
    """The numbers of all these ranges in turn, and the range that each is of."""
    counts = stops - starts
    owners = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owners)) + (stops - np.cumsum(counts))[owners], owners


def cut_by_size(sizes: I64, limit: int) -> Iterator[tuple[int, int]]:
    """The start and stop of runs of items whose sizes add up to about `limit`."""
    totals = np.cumsum(sizes)
    if len(totals):
        stops = np.searchsorted(totals, np.arange(limit, totals[-1], limit)) + 1
        yield from pairwise(np.unique([0, *stops, len(sizes)]).tolist())


def c_strings(texts: Sequence[bytes]) -> U8:
    """A row for each, ending in NUL."""
    width = max(map(len, texts), default=0) + 1
    return np.array(texts, f"S{width}").view(np.uint8).reshape(-1, width)

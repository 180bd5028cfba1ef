"""Names for the array types that pass between modules, and the array helpers they share."""

from collections.abc import Iterator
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
Bytes: TypeAlias = bytes | bytearray | memoryview | U8


def equal_runs(values: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of equal neighbours."""
    if len(values):
        yield from pairwise([0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)])


def cut_by_size(sizes: I64, limit: int) -> Iterator[tuple[int, int]]:
    """The start and stop of runs of items whose sizes add up to about `limit`."""
    totals = np.cumsum(sizes)
    if len(totals):
        stops = np.searchsorted(totals, np.arange(limit, totals[-1], limit)) + 1
        yield from pairwise(np.unique([0, *stops, len(sizes)]).tolist())

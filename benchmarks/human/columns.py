"""Many lines of text at once, from columns of bytes."""

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8

Column: TypeAlias = bytes | NDArray[Any]

_PADDED: Final = np.array([b"%05d" % number for number in range(100_000)])
_BARE: Final = np.array([b"%d" % number for number in range(100_000)])


def short_numbers(values: I64) -> NDArray[np.bytes_]:
    """Below 100,000. Zero bytes fill the width."""
    return np.asarray(_BARE[values])


def long_numbers(values: I64) -> list[NDArray[np.bytes_]]:
    """Below 10^10, as two columns."""
    high, low = np.divmod(values, 100_000)
    first, second = _BARE[high], _PADDED[low]
    small = np.flatnonzero(high == 0)
    first[small], second[small] = b"", _BARE[low[small]]
    return [first, second]


def matrix_column(letters: U8) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(letters).view(f"S{letters.shape[1]}").ravel()


def lines(count: int, columns: Sequence[Column]) -> bytearray:
    """Each column is a constant, or an array whose items' bytes are copied, zeros included."""
    template = b"".join(part if isinstance(part, bytes) else bytes(part.itemsize) for part in columns)
    text, offset = bytearray(template) * count, 0
    for part in columns:
        if not isinstance(part, bytes) and count:
            np.ndarray(count, part.dtype, text, offset, len(template))[:] = part
        offset += len(part) if isinstance(part, bytes) else part.itemsize
    return text

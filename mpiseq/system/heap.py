"""When the C library keeps freed memory, and when it gives it back."""

import contextlib
import ctypes

import numpy as np

_RECYCLED_BYTES = 24 << 20


def recycle_buffers() -> None:
    """Without this, a loop's buffers go back to the kernel on each turn, and page faults take a quarter of its time."""
    # glibc keeps up to twice the largest block that was freed (see mallopt).
    np.empty(_RECYCLED_BYTES // 2, np.uint8)


def release_freed_memory() -> None:
    """Give the system what glibc keeps in threads' arenas, which the next stage's threads could not reuse."""
    with contextlib.suppress(AttributeError):  # Other C libraries have no such call.
        ctypes.CDLL(None).malloc_trim(0)

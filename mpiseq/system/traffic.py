"""The bytes that a rank has moved, by where they went. Any thread may count."""

import threading
from collections import Counter
from typing import Final

INPUT_READ: Final = "input_read"
"""Reads and alignments that the user gave, wherever they lie."""
INDEX_READ: Final = "index_read"
OUT_READ: Final = "out_read"
OUT_WRITTEN: Final = "out_written"
SCRATCH_READ: Final = "scratch_read"
SCRATCH_WRITTEN: Final = "scratch_written"
RECEIVED: Final = "network_received"
SENT: Final = "network_sent"
"""These two are messages between hosts."""

_bytes: Counter[str] = Counter()
_lock = threading.Lock()


def count(route: str, size: int) -> None:
    with _lock:
        _bytes[route] += size


def take() -> dict[str, int]:
    """What has been counted since the last call."""
    with _lock:
        taken = dict(+_bytes)
        _bytes.clear()
    return taken

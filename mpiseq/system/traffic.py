"""The bytes that a rank has moved, and the time that it has waited for them, by route. Any thread may count.

A file from `reader`, `writer` or `temporary` counts for itself, at each system call.
"""

import contextlib
import io
import os
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Final, NamedTuple

INPUT_READ: Final = "input_read"
"""Reads, alignments and known sites that the user gave, wherever they lie."""
INDEX_READ: Final = "index_read"
"""The index, and whatever else is copied to the nodes."""
OUT_READ: Final = "out_read"
OUT_WRITTEN: Final = "out_written"
SCRATCH_READ: Final = "scratch_read"
SCRATCH_WRITTEN: Final = "scratch_written"
SPILL_READ: Final = "spill_read"
SPILL_WRITTEN: Final = "spill_written"
"""These two are the parts of OUT's routes that more memory, or --scratch, would have saved."""
UPLOADED: Final = "uploaded"
RECEIVED: Final = "network_received"
SENT: Final = "network_sent"
"""These two are messages between hosts."""

_PART_OF: Final = {SPILL_READ: OUT_READ, SPILL_WRITTEN: OUT_WRITTEN}


class Traffic(NamedTuple):
    bytes: dict[str, int]
    wait_seconds: dict[str, float]
    """Summed over threads."""


_bytes: defaultdict[str, int] = defaultdict(int)
_wait_seconds: defaultdict[str, float] = defaultdict(float)
_lock = threading.Lock()
_out: Path | None = None


def count(route: str, size: int, wait_seconds: float = 0) -> None:
    with _lock:
        for name in (route, _PART_OF[route]) if route in _PART_OF else (route,):
            _bytes[name] += size
            _wait_seconds[name] += wait_seconds


@contextlib.contextmanager
def waiting(route: str, size: int = 0) -> Iterator[None]:
    """Count `size` bytes, and the time in the block that the thread spends off the processor."""
    start, start_cpu = time.monotonic(), time.thread_time()
    yield
    count(route, size, max(0, start_cpu - time.thread_time() + time.monotonic() - start))


def take() -> Traffic:
    """What has been counted since the last call."""
    with _lock:
        taken = Traffic(
            {route: size for route, size in _bytes.items() if size},
            {route: seconds for route, seconds in _wait_seconds.items() if seconds},
        )
        _bytes.clear()
        _wait_seconds.clear()
    return taken


def set_out(folder: Path) -> None:
    """From now on, a temporary file in there counts as spilled to OUT."""
    global _out
    _out = folder.resolve()


# Files that count


class _CountingFile(io.FileIO):
    def __init__(self, file: Path | int, mode: str, *, read: str = "", written: str = "") -> None:
        super().__init__(file if isinstance(file, int) else os.fspath(file), mode)
        self.read_route, self.written_route = read, written

    @property
    def block_size(self) -> int:
        """Shared filesystems ask for large ones."""
        return max(os.fstat(self.fileno()).st_blksize, io.DEFAULT_BUFFER_SIZE)

    def readinto(self, buffer: Any) -> int | None:
        with waiting(self.read_route):
            size = super().readinto(buffer)
        count(self.read_route, size or 0)
        return size

    def readall(self) -> bytes:
        with waiting(self.read_route):
            data = super().readall()
        count(self.read_route, len(data))
        return data

    def write(self, data: Any) -> int:
        with waiting(self.written_route):
            size = super().write(data)
        count(self.written_route, size)
        return size


def reader(path: Path, route: str, least_buffer_size: int = 0) -> io.BufferedReader:
    with waiting(route):  # As for a named pipe's writer.
        raw = _CountingFile(path, "r", read=route)
    return io.BufferedReader(raw, max(least_buffer_size, raw.block_size))


def writer(file: Path | int, route: str, mode: str = "w", buffer_size: int = 0) -> io.BufferedWriter:
    raw = _CountingFile(file, mode, written=route)
    return io.BufferedWriter(raw, buffer_size or raw.block_size)


def temporary(folder: Path) -> io.BufferedRandom:
    """A nameless file, on the routes of its folder."""
    is_spill = _out is not None and folder.resolve().is_relative_to(_out)
    read, written = (SPILL_READ, SPILL_WRITTEN) if is_spill else (SCRATCH_READ, SCRATCH_WRITTEN)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as nameless:
        raw = _CountingFile(os.dup(nameless.fileno()), "r+", read=read, written=written)
    return io.BufferedRandom(raw, raw.block_size)


def pread(file: IO[bytes], size: int, offset: int) -> bytes:
    """`os.pread`, on a file that counts."""
    raw = _counting_part(file)
    assert raw
    with waiting(raw.read_route):
        data = os.pread(raw.fileno(), size, offset)
    count(raw.read_route, len(data))
    return data


def fsync(file: IO[bytes]) -> None:
    """`os.fsync`. If the file counts, the wait is part of its writing."""
    raw = _counting_part(file)
    with waiting(raw.written_route) if raw else contextlib.nullcontext():
        os.fsync(file.fileno())


def _counting_part(file: IO[bytes]) -> _CountingFile | None:
    raw = getattr(file, "raw", None)
    return raw if isinstance(raw, _CountingFile) else None

"""What a rank keeps for this launch only: in memory, then on the node's own disk, and last on the shared one."""

import ctypes
import errno
import io
import itertools
import shutil
import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from mpiseq.system import traffic

# A place's top bits tell where it is.
_TIER_SHIFT = 56
_MEMORY, _SCRATCH, _OUT = range(3)
# Sorting and the outside programs need scratch too.
_SHARE_LEFT_FREE, _MOST_BYTES_LEFT_FREE = 0.25, 16 << 30

_PUNCH_HOLE_AND_KEEP_SIZE = 0x3
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]


class _Disk:
    """A nameless file, which vanishes with its process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size = 0

    @cached_property
    def _file(self) -> io.BufferedRandom:
        return traffic.temporary(self.folder)

    def append(self, data: bytes) -> int:
        """Past the buffer, where a write that has failed would stay and fail every read."""
        offset, written = self.size, 0
        while written < len(data):
            written += self._file.raw.write(data[written:])
        self.size += written
        return offset

    def read(self, offset: int, size: int) -> bytes:
        return traffic.pread(self._file, size, offset)

    def free(self, offset: int, size: int) -> None:
        """A file system without holes refuses this, and has its room back when the file is closed."""
        _fallocate(self._file.fileno(), _PUNCH_HOLE_AND_KEEP_SIZE, offset, size)

    def close(self) -> None:
        if self.size:
            self._file.close()


class Shelf:
    """Any thread may use it."""

    def __init__(self, memory_bytes: int, scratch: Path | None, out: Path) -> None:
        self._room = memory_bytes
        self._held: dict[int, bytes] = {}
        self._numbers = itertools.count()
        self._disks = {_OUT: _Disk(out)}
        if scratch:
            self._disks[_SCRATCH] = _Disk(scratch)
        self._has_scratch = scratch is not None
        self._lock = threading.Lock()

    @property
    def bytes_in_out(self) -> int:
        return self._disks[_OUT].size

    def put(self, data: bytes) -> int:
        """Returns its place."""
        with self._lock:
            if len(data) <= self._room:
                self._room -= len(data)
                place = next(self._numbers)
                self._held[place] = data
                return place
            if self._has_scratch and _has_room(self._disks[_SCRATCH].folder):
                try:
                    return _SCRATCH << _TIER_SHIFT | self._disks[_SCRATCH].append(data)
                except OSError as error:
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                        raise
            self._has_scratch = False
            return _OUT << _TIER_SHIFT | self._disks[_OUT].append(data)

    def get(self, place: int, size: int) -> bytes:
        tier, offset = divmod(place, 1 << _TIER_SHIFT)
        return self._held[place] if tier == _MEMORY else self._disks[tier].read(offset, size)

    def free(self, items: Iterable[tuple[int, int]]) -> None:
        """Each is a place and a size."""
        stretches: list[list[int]] = []
        for place, size in sorted(items):
            if place >> _TIER_SHIFT == _MEMORY:
                with self._lock:
                    self._room += len(self._held.pop(place))
            elif stretches and sum(stretches[-1]) == place:
                stretches[-1][1] += size
            else:
                stretches.append([place, size])
        for place, size in stretches:
            tier, offset = divmod(place, 1 << _TIER_SHIFT)
            self._disks[tier].free(offset, size)

    def close(self) -> None:
        self._held.clear()
        for disk in self._disks.values():
            disk.close()


def _has_room(folder: Path) -> bool:
    size, _, free = shutil.disk_usage(folder)
    return free > min(size * _SHARE_LEFT_FREE, _MOST_BYTES_LEFT_FREE)

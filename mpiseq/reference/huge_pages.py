"""Maps a file in memory on huge pages. BWA reads its index at random, and on small pages it waits for the TLB.

Linux gives shared memory small pages by default. Since 6.1, MADV_COLLAPSE replaces them, in a mapping that starts
at a multiple of the huge page. All of this is advice: where it is not taken, aligning is only slower.
"""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from mpiseq.reference.libc import MAP_FAILED, libc

HUGE_PAGE: Final = 2 << 20
_MADV_HUGEPAGE: Final = 14
_MADV_COLLAPSE: Final = 25
_MAP_FIXED: Final = 0x10
_PROT_NONE: Final = 0
_SHARED_SETTING: Final = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")


def are_only_private() -> bool:
    """Whether this kernel has huge pages for a process's own memory, but gives a file in memory none."""
    can_collapse = libc.madvise(None, 0, _MADV_COLLAPSE) == 0
    if can_collapse or not _SHARED_SETTING.exists():
        return False
    return any(refusal in _SHARED_SETTING.read_text() for refusal in ("[never]", "[deny]"))


def map_aligned(descriptor: int, offset: int, size: int, protection: int) -> int:
    """Map part of a file at the start of a huge page. Gives the address, or MAP_FAILED."""
    size += -size % mmap.PAGESIZE
    room: int = libc.mmap(None, size + HUGE_PAGE, _PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if room == MAP_FAILED:
        return MAP_FAILED
    start = room + -room % HUGE_PAGE
    if libc.mmap(start, size, protection, mmap.MAP_SHARED | _MAP_FIXED, descriptor, offset) == MAP_FAILED:
        libc.munmap(room, size + HUGE_PAGE)
        return MAP_FAILED
    libc.munmap(room, start - room)
    libc.munmap(start + size, room + HUGE_PAGE - start)
    libc.madvise(start, size, _MADV_HUGEPAGE)
    return start


def collapse(address: int, size: int) -> None:
    """Copies what is on small pages, and only maps what is on huge pages already."""
    libc.madvise(address, size - size % HUGE_PAGE, _MADV_COLLAPSE)


@contextlib.contextmanager
def fresh_pages(descriptor: int, offset: int, size: int) -> Iterator[memoryview]:
    """A part of a file that nothing has been written to, put on huge pages while there is nothing to copy."""
    address = map_aligned(descriptor, offset, size, mmap.PROT_READ | mmap.PROT_WRITE)
    if address == MAP_FAILED:
        raise MemoryError
    try:
        pages = memoryview((ctypes.c_char * size).from_address(address)).cast("B")
        for start in range(0, size, HUGE_PAGE):
            pages[start] = 0  # The kernel does not collapse a range that is wholly empty.
        collapse(address, size)
        yield pages
    finally:
        libc.munmap(address, size)

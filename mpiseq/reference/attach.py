"""Makes bwa-mem3 use a segment of ours.

The library has no call for that. It looks its prefix up in /dev/shm/bwactl, which only one of a node's users can
write, and then maps /dev/shm/bwaidx-NAME wherever the kernel likes. So while it loads, we answer its `shm_open`
with a list and a segment that have no names, and its `mmap` with an address on a huge page.
"""

import ctypes
import os
from io import FileIO
from pathlib import Path

import bwa_mem3
from bwa_mem3 import _bwa_mem3 as native

from mpiseq.errors import ToolError
from mpiseq.reference import huge_pages, memory_file, registry
from mpiseq.reference.libc import MAP_FAILED, MMAP_ARGUMENTS, libc
from mpiseq.reference.redirect import redirected

_SHM_OPEN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_uint)
_MMAP = ctypes.CFUNCTYPE(ctypes.c_void_p, *MMAP_ARGUMENTS)


def attach(prefix: Path, memory: FileIO) -> bwa_mem3.BwaIndex:
    """The index in a filled segment, which stays mapped for as long as the result lives."""
    size = os.fstat(memory.fileno()).st_size
    addresses: list[int] = []

    def shm_open(name: bytes, _flags: int, _mode: int) -> int:
        return os.dup((listing if name == b"/bwactl" else memory).fileno())

    def mmap(hint: int | None, length: int, protection: int, flags: int, descriptor: int, offset: int) -> int:
        if descriptor < 0 or not os.path.sameopenfile(descriptor, memory.fileno()):
            return int(libc.mmap(hint, length, protection, flags, descriptor, offset))
        addresses.append(huge_pages.map_aligned(descriptor, offset, length, protection))
        return addresses[-1]

    module = Path(native.__file__)
    with (
        memory_file.created("bwactl", registry.SIZE) as listing,
        redirected(module, "shm_open", _SHM_OPEN(shm_open)),
        redirected(module, "mmap", _MMAP(mmap)),
    ):
        listing.write(registry.listing_only(os.fsencode(prefix.name), size))
        index = bwa_mem3.BwaIndex(prefix)
    if not addresses or MAP_FAILED in addresses:
        raise ToolError("bwa-mem3 did not take the shared index. Run one rank per node with more --threads.")
    for address in addresses:
        huge_pages.collapse(address, size)
    return index

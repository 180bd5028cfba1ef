"""`bwactl`, the list of a node's shared indexes that bwa and bwa-mem3 both keep.

It holds a count and the offset of its end, as uint16, then each index's size, as int64, and name. Neither
program can remove one entry, and 64 KiB hold about a thousand. Aligners read it at any time without a lock,
so an entry that may be in use must never move.
"""

import struct
from collections.abc import Callable
from pathlib import Path

SIZE = 1 << 16

_HEADER = struct.Struct("<HH")
_SIZE_BYTES = 8


def listing_only(name: bytes, size: int) -> bytes:
    """The start of a list with one entry."""
    entry = size.to_bytes(_SIZE_BYTES, "little") + name + b"\0"
    return _HEADER.pack(1, _HEADER.size + len(entry)) + entry


def drop_entries(registry: Path, is_dead: Callable[[bytes], bool], unused: bytes = b"") -> int:
    """Drop the dead entries at the end of the list, and return how many entries are left.

    `unused` names an entry that no aligner has looked for yet. If it is the last, it takes the place of a
    dead one, so the list stays short even on a node that always has some job running.
    """
    with registry.open("r+b", buffering=0) as file:
        content = file.read()
        if len(content) < _HEADER.size:
            return 0
        names: list[bytes] = []
        offsets = [_HEADER.size]
        for _ in range(_HEADER.unpack_from(content)[0]):
            name_start = offsets[-1] + _SIZE_BYTES
            name_end = content.find(b"\0", name_start)
            if name_end < 0:
                return len(names) + 1  # Not a list that we understand, so not ours to edit.
            names.append(content[name_start:name_end])
            offsets.append(name_end + 1)
        count = len(names)
        if unused and names[-1:] == [unused]:
            slots = [slot for slot, name in enumerate(names) if len(name) == len(unused) and is_dead(name)]
            if slots:
                file.seek(offsets[slots[0]])
                file.write(content[offsets[-2] : offsets[-1]])
                names[slots[0]] = names.pop()
        while names and is_dead(names[-1]):
            names.pop()
        if len(names) < count:
            file.seek(0)
            file.write(_HEADER.pack(len(names), offsets[len(names)]))
        return len(names)

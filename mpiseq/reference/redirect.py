"""Redirects an extension module's calls of a C library function, for a while. No other module is affected.

A 64-bit ELF library makes such calls through a table of addresses, and its relocations say which entry is which.
"""

import contextlib
import ctypes
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mpiseq.reference.libc import checked, libc

_SECTION_TABLE = struct.Struct("<40xQ12xH")  # Offset, sections.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Type, offset, size, linked section.
_SYMBOL = struct.Struct("<I4xQ8x")  # Name, value.
_RELOCATION = struct.Struct("<Q4xI8x")  # Offset, symbol.
_SHT_RELA = 4
_SHT_DYNSYM = 11


@contextlib.contextmanager
def redirected(module: Path, function: str, replacement: Any) -> Iterator[None]:
    """`module` is the file of a module that has been imported, and `replacement` a ctypes function."""
    with contextlib.ExitStack() as undo:
        for entry in _table_entries(module, function):
            undo.callback(_overwrite, entry, ctypes.c_void_p.from_address(entry).value)
            _overwrite(entry, ctypes.cast(replacement, ctypes.c_void_p).value)
        yield


def _table_entries(module: Path, function: str) -> list[int]:
    elf = module.read_bytes()
    table, count = _SECTION_TABLE.unpack_from(elf)
    sections = list(_SECTION.iter_unpack(elf[table : table + count * _SECTION.size]))
    contents = [elf[offset : offset + size] for _, offset, size, _ in sections]
    symbol_section = [kind for kind, *_ in sections].index(_SHT_DYNSYM)
    strings = contents[sections[symbol_section][-1]]
    symbols = [
        (strings[name : strings.index(0, name)].decode(), value)
        for name, value in _SYMBOL.iter_unpack(contents[symbol_section])
    ]
    # The one symbol that every extension module exports tells where the module was loaded.
    anchor = f"PyInit_{module.name.partition('.')[0]}"
    base = (ctypes.cast(ctypes.CDLL(str(module))[anchor], ctypes.c_void_p).value or 0) - dict(symbols)[anchor]
    return [
        base + offset
        for (kind, *_), content in zip(sections, contents, strict=True)
        if kind == _SHT_RELA
        for offset, symbol in _RELOCATION.iter_unpack(content)
        if symbols[symbol][0] == function
    ]


def _overwrite(entry: int, address: int | None) -> None:
    page = entry - entry % mmap.PAGESIZE
    was_writable = _is_writable(entry)  # The loader may have protected the table after filling it.
    checked(libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE))
    ctypes.c_void_p.from_address(entry).value = address
    if not was_writable:
        checked(libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ))


def _is_writable(address: int) -> bool:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return b"w" in permissions
    return False

"""Files that outlive a crash, and that are never seen half written."""

import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

from mpiseq.system import traffic

Receive = Callable[[memoryview], None]
"""Fills a buffer with a part of a file, from elsewhere than the file."""


def mapped(descriptor: int, offset: int, size: int) -> memoryview:
    """A part of a file that starts on a page, without a copy. It outlasts the descriptor."""
    flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
    return memoryview(mmap.mmap(descriptor, size, flags, mmap.PROT_READ, offset=offset))


def sync_file(file: IO[bytes]) -> None:
    file.flush()
    traffic.fsync(file)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def partial_path(path: Path) -> Path:
    """Where a file grows until it is complete."""
    return path.with_name(f".{path.name}.partial")


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        sync_file(file)


def publish(path: Path, content: bytes) -> None:
    """Write a file that appears under its name only when complete."""
    write_durably(partial_path(path), content)
    partial_path(path).replace(path)

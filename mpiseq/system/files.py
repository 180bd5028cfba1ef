"""Files that outlive a crash, and that are never seen half written."""

import os
from pathlib import Path
from typing import IO

from mpiseq.system import traffic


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

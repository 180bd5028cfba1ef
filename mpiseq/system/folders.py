"""What a host sees of a folder: its disk, and whether it is the folder that another host means."""

import contextlib
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

STARTER_MARK = "MPISEQ_STARTER_MARK"
"""Names the mark in OUT of a starting host that has no rank."""

_LOCAL_FILESYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
# NFS trusts what it knows of a folder, a name's absence included, for up to `acdirmax`: 60 s by default.
_SECONDS_OF_CACHING = 65.0
_SECONDS_BETWEEN_LOOKS = 0.2
_TRIES_TO_REMOVE = 5


class Disk(NamedTuple):
    folder: Path
    is_writable: bool
    free: int
    size: int
    filesystem: str


def disk_of(folder: Path) -> Disk:
    """The folder need not exist yet."""
    nearest = nearest_existing(folder)
    size, _, free = shutil.disk_usage(nearest)
    is_writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return Disk(folder, is_writable, free, size, _filesystem(nearest))


def bytes_in(folder: Path, with_linked: bool = True) -> int:
    """Of the files under it, or of those that have no second name. 0 if it does not exist."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = Path(parent, name).lstat()
                total += status.st_size * (with_linked or status.st_nlink == 1)
    return total


def matching(folder: Path, pattern: str) -> list[Path]:
    """Unlike `Path.glob`, this passes over folders that go while it looks, and another user's closed ones."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207


def remove_while_in_use(folder: Path) -> None:
    """Stopped tasks may still be adding files. Renamed, it is out of reach of all but a child that works in it."""
    with contextlib.suppress(OSError):
        folder = folder.rename(f"{folder}-ended")
    for _ in range(_TRIES_TO_REMOVE):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return


def nearest_existing(path: Path) -> Path:
    return next(filter(os.path.exists, (path, *path.absolute().parents)))


@contextlib.contextmanager
def marked(folder: Path) -> Iterator[Path]:
    """A file that only hosts which share this very folder can see."""
    mark = folder / f".mpiseq-mark-{secrets.token_hex(8)}"
    mark.touch()
    try:
        yield mark
    finally:
        mark.unlink(missing_ok=True)


def look_again(*folders: Path) -> None:
    """Learn of the names that other hosts have changed. Opening a folder makes NFS ask the server about it."""
    for folder in folders:
        with contextlib.suppress(OSError):
            os.scandir(folder).close()


def comes_into_view(path: Path) -> bool:
    """Whether this host sees a file that another has just made."""
    deadline = time.monotonic() + _SECONDS_OF_CACHING
    while not os.access(path, os.F_OK):
        nearest = nearest_existing(path)
        if _filesystem(nearest) in _LOCAL_FILESYSTEMS or time.monotonic() > deadline:
            return False
        look_again(nearest)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return True


def _filesystem(path: Path) -> str:
    mounts = [line.split(" ") for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()]
    types = {point.replace(r"\040", " "): kind for _, point, kind, *_ in mounts}
    path = path.resolve()
    return next((types[str(folder)] for folder in (path, *path.parents) if str(folder) in types), "")

"""Checked copies of shared files on a node's own disk, kept for later launches and jobs.

Each set of files has a folder, named by a digest of their paths, sizes and times. Jobs take turns to change
the folders, and hold a shared lock on those that they use, which the kernel drops when they die.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from mpiseq.errors import ResourceError
from mpiseq.system import locks, traffic
from mpiseq.system.files import sync_file

_FORMAT_VERSION = 1
_CHECKSUMS = ".checksums.json"
_DRAFT = ".draft"
_IN_USE = ".in-use"
_SECONDS_KEPT = 7 * 24 * 3600
_BLOCK_BYTES = 4 << 20


class Original(NamedTuple):
    path: Path
    size: int
    modified: int
    changed: int

    @classmethod
    def at(cls, path: Path) -> "Original":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class NodeCopy(NamedTuple):
    folder: Path
    warnings: list[str]


@contextlib.contextmanager
def node_copy(originals: Sequence[Original], scratch: Path) -> Iterator[NodeCopy]:
    """A folder with each file under its own name. One that there is no room for is a link to the original."""
    copies = scratch.absolute() / f"mpiseq-copies-{os.geteuid()}"
    copies.mkdir(0o700, parents=True, exist_ok=True)
    if copies.lstat().st_uid != os.geteuid():
        raise ResourceError(f"{copies} on {os.uname().nodename} is another user's. Choose another --scratch.")
    identity = json.dumps(sorted(originals), default=str).encode()
    folder = copies / f"{hashlib.sha256(identity).hexdigest()[:32]}.v{_FORMAT_VERSION}"
    with contextlib.ExitStack() as use:
        with locks.exclusive(copies / ".turn"):
            folder.mkdir(exist_ok=True)
            locks.flock(use.enter_context((folder / _IN_USE).open("a+b")), fcntl.LOCK_SH)
            (folder / _IN_USE).touch()
            warnings = _bring_up_to_date(folder, originals)
        yield NodeCopy(folder, warnings)


def _bring_up_to_date(folder: Path, originals: Sequence[Original]) -> list[str]:
    """Files are replaced one by one, by renaming, so that a job which is using the folder always finds them."""
    draft, warnings = folder / _DRAFT, []
    draft.unlink(missing_ok=True)
    checksums = {
        name: crc for name, crc in _read_checksums(folder).items() if not (folder / name).is_symlink()
    }
    wanted = [one for one in originals if not _is_intact(folder / one.path.name, checksums)]
    if damaged := [one.path.name for one in wanted if checksums.pop(one.path.name, None) is not None]:
        warnings.append(f"the copy of {', '.join(damaged)} in --scratch was damaged, and is replaced")
    # As much again is left for temporary files.
    has_room = _make_room(folder.parent, 2 * sum(one.size for one in wanted))
    if not has_room:
        warnings.append(f"--scratch has no room for {wanted[0].path.name}, so the original is read")
    for original in wanted:
        if has_room:
            checksums[original.path.name] = _copy(original, draft)
        else:
            draft.symlink_to(original.path)
        draft.replace(folder / original.path.name)
    if wanted and has_room:
        draft.write_text(json.dumps(checksums))
        draft.replace(folder / _CHECKSUMS)
    return warnings


def _read_checksums(folder: Path) -> dict[str, int]:
    try:
        return dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_intact(copy: Path, checksums: dict[str, int]) -> bool:
    try:
        return copy.name in checksums and _checksum(copy) == checksums[copy.name]
    except OSError:
        return False


def _copy(original: Original, draft: Path) -> int:
    host = os.uname().nodename
    with traffic.writer(draft, traffic.SCRATCH_WRITTEN) as file:
        if os.access(original.path, os.X_OK):
            draft.chmod(0o700)
        checksum = _checksum(original.path, copy_to=file)
        sync_file(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # So that the disk is what is checked.
    if Original.at(original.path) != original:
        raise ResourceError(
            f"{original.path} has changed since the job began, or is another file on {host}. "
            "Keep it in a folder that all hosts share, and run again when it is complete."
        )
    if _checksum(draft) != checksum:
        raise ResourceError(
            f"the disk of {draft.parent} on {host} damages what is written. Choose another --scratch."
        )
    return checksum


def _checksum(path: Path, copy_to: IO[bytes] | None = None) -> int:
    checksum = 0
    with traffic.reader(path, traffic.INDEX_READ if copy_to else traffic.SCRATCH_READ) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
            if copy_to:
                copy_to.write(block)
    return checksum


def _make_room(copies: Path, size: int) -> bool:
    """Remove the unused folders that are old, and more of them, oldest first, until `size` bytes are free."""
    for used, mark in sorted((mark.stat().st_mtime, mark) for mark in copies.glob(f"*/{_IN_USE}")):
        is_old = time.time() - used > _SECONDS_KEPT
        if is_old or shutil.disk_usage(copies).free < size:
            with contextlib.suppress(locks.Busy), mark.open("ab") as file:
                # Without locks, only its age tells that no job uses it.
                if locks.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) or is_old:
                    shutil.rmtree(mark.parent, ignore_errors=True)
    return shutil.disk_usage(copies).free >= size

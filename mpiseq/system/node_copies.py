"""Checked copies of shared files on a node's own disk, kept for later launches and jobs.

Each set of files has a folder, named by a digest of their paths, sizes and times. Jobs take turns to change
the folders, and hold a shared lock on those that they use, which the kernel drops when they die.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

from mpiseq.errors import ResourceError
from mpiseq.system import folders, locks, traffic
from mpiseq.system.files import Receive, mapped, sync_file

_FORMAT_VERSION = 1
_CHECKSUMS = ".checksums.json"
_DRAFT = ".draft"
_DRAFTS = ".drafts-"
_IN_USE = ".in-use"
_SECONDS_KEPT = 7 * 24 * 3600
_PIECE_BYTES = 4 << 20


class Original(NamedTuple):
    path: Path
    size: int
    modified: int
    changed: int

    @classmethod
    def at(cls, path: Path) -> "Original":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Piece(NamedTuple):
    original: Original
    offset: int

    @property
    def size(self) -> int:
        return min(_PIECE_BYTES, self.original.size - self.offset)


def pieces_of(originals: Iterable[Original]) -> list[Piece]:
    return [Piece(one, offset) for one in originals for offset in range(0, one.size, _PIECE_BYTES)]


@contextlib.contextmanager
def node_copy(originals: Sequence[Original], scratch: Path) -> Iterator["NodeCopy"]:
    """Made by this node alone, in one turn, so that jobs which start together copy once."""
    with NodeCopy(originals, scratch) as copy:
        with copy.turn():
            for piece in pieces_of(copy.begin()):
                copy.fill(piece)
            copy.check()
            copy.finish()
        yield copy


class NodeCopy(contextlib.ExitStack):
    """A folder with each file under its own name. One that there is no room for is a link to the original.

    Files are replaced one by one, by renaming, so that a job which is using the folder always finds them.
    """

    def __init__(self, originals: Sequence[Original], scratch: Path) -> None:
        super().__init__()
        copies = scratch.absolute() / f"mpiseq-copies-{os.geteuid()}"
        copies.mkdir(0o700, parents=True, exist_ok=True)
        if copies.lstat().st_uid != os.geteuid():
            raise ResourceError(f"{copies} on {_host()} is another user's. Choose another --scratch.")
        identity = json.dumps(sorted(originals), default=str).encode()
        self.folder = copies / f"{hashlib.sha256(identity).hexdigest()[:32]}.v{_FORMAT_VERSION}"
        self.warnings: list[str] = []
        self._originals = originals
        self._drafts = self.folder / f"{_DRAFTS}{secrets.token_hex(8)}"
        self._wanted: list[Original] = []
        self._written: dict[Piece, int] = {}
        self._checksums: dict[str, int] = {}

    def turn(self) -> contextlib.AbstractContextManager[object]:
        return locks.exclusive(self.folder.parent / ".turn")

    def begin(self) -> list[Original]:
        """In a turn. Gives the files whose pieces are to be filled."""
        folder = self.folder
        self._use(folder)
        (folder / _DRAFT).unlink(missing_ok=True)
        for mark in folders.matching(folder.parent, f"*/{_DRAFTS}*/{_IN_USE}"):
            _remove_if_unused(mark)
        checksums = {
            name: crc for name, crc in _read_checksums(folder).items() if not (folder / name).is_symlink()
        }
        wanted = [one for one in self._originals if not _is_intact(folder / one.path.name, checksums)]
        if damaged := [one.path.name for one in wanted if one.path.name in checksums]:
            self.warnings.append(
                f"the copy of {', '.join(damaged)} in --scratch was damaged, and is replaced"
            )
        # As much again is left for temporary files.
        needed = 2 * sum(one.size for one in wanted) + _promised_bytes(folder.parent) * bool(wanted)
        if _make_room(folder.parent, needed):
            self._make_drafts(wanted)
        else:
            self.warnings.append(f"--scratch has no room for {wanted[0].path.name}, so the original is read")
            for original in wanted:
                (folder / _DRAFT).symlink_to(original.path)
                (folder / _DRAFT).replace(folder / original.path.name)
        return self._wanted

    def fill(self, piece: Piece, receive: Receive | None = None) -> None:
        """Threads may call this at once."""
        if receive:
            receive(content := memoryview(bytearray(piece.size)))
        else:
            with traffic.reader(piece.original.path, traffic.INDEX_READ) as file:
                content = memoryview(traffic.pread(file, piece.size, piece.offset))
            _check_unchanged(piece.original)  # Before any other node gets it.
        with traffic.writer(self._draft(piece.original), traffic.SCRATCH_WRITTEN, "r+") as draft:
            draft.seek(piece.offset)
            draft.write(content)
        self._written[piece] = crc32(content)

    def view(self, piece: Piece) -> memoryview:
        with self._draft(piece.original).open("rb") as draft:
            return mapped(draft.fileno(), piece.offset, piece.size)

    def check(self) -> None:
        """Once all pieces are filled."""
        for original in self._wanted:
            _check_unchanged(original)
            _evict(self._draft(original))
            checksum = 0
            with traffic.reader(self._draft(original), traffic.SCRATCH_READ) as draft:
                for piece in pieces_of([original]):
                    content = draft.read(piece.size)
                    if crc32(content) != self._written[piece]:
                        raise ResourceError(
                            f"the disk of {self.folder} on {_host()} damages what is written. "
                            "Choose another --scratch."
                        )
                    checksum = crc32(content, checksum)
            self._checksums[original.path.name] = checksum

    def finish(self) -> None:
        """In a turn, after `check`."""
        if self._wanted:
            for original in self._wanted:
                self._draft(original).replace(self.folder / original.path.name)
            (self.folder / _DRAFT).write_text(json.dumps(_read_checksums(self.folder) | self._checksums))
            (self.folder / _DRAFT).replace(self.folder / _CHECKSUMS)
            shutil.rmtree(self._drafts, ignore_errors=True)

    def _use(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        locks.flock(self.enter_context((folder / _IN_USE).open("a+b")), fcntl.LOCK_SH)
        (folder / _IN_USE).touch()

    def _make_drafts(self, wanted: list[Original]) -> None:
        self._wanted = wanted
        if wanted:
            self.callback(shutil.rmtree, self._drafts, ignore_errors=True)
            self._use(self._drafts)
        for original in wanted:
            self._draft(original).touch(0o700 if os.access(original.path, os.X_OK) else 0o666)
            os.truncate(self._draft(original), original.size)

    def _draft(self, original: Original) -> Path:
        return self._drafts / original.path.name


def _host() -> str:
    return os.uname().nodename


def _evict(draft: Path) -> None:
    """Write it out and forget it, so that the disk is what is checked."""
    with traffic.writer(draft, traffic.SCRATCH_WRITTEN, "r+") as file:
        sync_file(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _check_unchanged(original: Original) -> None:
    if Original.at(original.path) != original:
        raise ResourceError(
            f"{original.path} has changed since the job began, or is another file on {_host()}. "
            "Keep it in a folder that all hosts share, and run again when it is complete."
        )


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


def _checksum(path: Path) -> int:
    checksum = 0
    with traffic.reader(path, traffic.SCRATCH_READ) as file:
        while block := file.read(_PIECE_BYTES):
            checksum = crc32(block, checksum)
    return checksum


def _promised_bytes(copies: Path) -> int:
    """What other jobs have yet to write into their drafts."""
    promised = 0
    for draft in folders.matching(copies, f"*/{_DRAFTS}*/*"):
        with contextlib.suppress(OSError):  # Its job may have failed just now.
            status = draft.stat()
            promised += max(0, status.st_size - 512 * status.st_blocks)
    return promised


def _make_room(copies: Path, size: int) -> bool:
    """Remove the unused folders that are old, and more of them, oldest first, until `size` bytes are free."""
    for _, mark in sorted((mark.stat().st_mtime, mark) for mark in copies.glob(f"*/{_IN_USE}")):
        if _is_old(mark) or shutil.disk_usage(copies).free < size:
            _remove_if_unused(mark)
    return shutil.disk_usage(copies).free >= size


def _is_old(mark: Path) -> bool:
    return time.time() - mark.stat().st_mtime > _SECONDS_KEPT


def _remove_if_unused(mark: Path) -> None:
    with contextlib.suppress(locks.Busy, FileNotFoundError), mark.open("ab") as file:
        # Without locks, only its age tells that no job uses it.
        if locks.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) or _is_old(mark):
            shutil.rmtree(mark.parent, ignore_errors=True)

"""Intermediate data that outlives a failure: durable once written, and checked when read."""

import contextlib
import hashlib
import os
import shutil
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, Any, Protocol, TypedDict

import numpy as np
from isal.isal_zlib import crc32

from mpiseq.arrays import Bytes
from mpiseq.errors import DamageError
from mpiseq.system import folders, traffic
from mpiseq.system.files import sync_file, sync_folder

_READ_BYTES = 1 << 20
_BYTES_PER_SHARED_WRITE = 8 << 20
_OUTPUT = "output"
_END_BYTES = 8


class Blob(TypedDict):
    """Where some bytes are, relative to the store, in the form that the checkpoint holds."""

    file: str
    offset: int
    size: int
    crc32: int


def blobs_in(result: Any) -> Iterator[Blob]:
    """Every blob that a task's result refers to."""
    if isinstance(result, dict) and result.keys() == Blob.__required_keys__:
        yield Blob(file=result["file"], offset=result["offset"], size=result["size"], crc32=result["crc32"])
    elif isinstance(result, dict | list):
        for value in result.values() if isinstance(result, dict) else result:
            yield from blobs_in(value)


def is_in_place(blob: Blob) -> bool:
    """Whether it lies in an output that is growing, at the offset that it was given."""
    return f"/{_OUTPUT}" in blob["file"]


def open_shared(path: Path) -> IO[bytes]:
    """For writing beside other hosts. NFS widens a write to the pages around it, except under O_DSYNC."""
    descriptor = os.open(path, os.O_WRONLY | os.O_DSYNC)
    return traffic.writer(descriptor, traffic.OUT_WRITTEN, buffer_size=_BYTES_PER_SHARED_WRITE)


class BlobSink(Protocol):
    def write(self, data: Bytes) -> None: ...

    def end_blob(self) -> Blob: ...


class BlobWriter:
    """Writes blobs one after another into a file."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self._start = file.tell()
        self._crc32 = 0

    def write(self, data: Bytes) -> None:
        view = np.frombuffer(data, np.uint8).data
        self._file.write(view)
        self._crc32 = crc32(view, self._crc32)

    def end_blob(self, last_data: Bytes = b"") -> Blob:
        self.write(last_data)
        end = self._file.tell()
        blob = Blob(file=self._name, offset=self._start, size=end - self._start, crc32=self._crc32)
        self._start, self._crc32 = end, 0
        return blob


class Store:
    """One rank's access to a folder that all ranks share. No two ranks or launches write to the same file."""

    def __init__(self, folder: Path, writer: str) -> None:
        """In a job, `writer` is the launch's name, a hyphen and the rank."""
        self.folder = folder
        self._writer = writer
        self._sizes_written: deque[int] = deque()

    def group_folder(self, group: str) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(group)).hexdigest()[:12]

    @contextlib.contextmanager
    def create(self, group: str, name: str) -> Iterator[BlobWriter]:
        """Write at the end of this rank's file of that name. The blobs are durable once the block ends."""
        path = self.group_folder(group) / f"{name}.{self._writer}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with traffic.writer(path, traffic.OUT_WRITTEN, "a") as file:
            start = file.tell()
            yield BlobWriter(file, str(path.relative_to(self.folder)))
            sync_file(file)
            self._sizes_written.append(file.tell() - start)
        if start == 0:
            sync_folder(path.parent)

    def begin_output(self, group: str, name: str) -> str:
        """On the root: an empty file, into which all ranks write. Those of earlier launches go."""
        folder = self.group_folder(group)
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.glob(f"{_OUTPUT}-{name}.*"):
            old.unlink()
        path = folder / f"{_OUTPUT}-{name}.{self._writer}"
        path.touch()
        sync_folder(folder)
        return str(path.relative_to(self.folder))

    def write_in_place(self, blob: Blob, data: bytes | bytearray) -> None:
        with self.expecting(blob) as path, open_shared(path) as file:
            file.seek(blob["offset"])
            file.write(data)
        self._sizes_written.append(len(data))

    def take_bytes_written(self) -> int:
        """Since the last call."""
        return sum(self._sizes_written.popleft() for _ in range(len(self._sizes_written)))

    def open_log(self, group: str, name: str) -> contextlib.AbstractContextManager[BlobWriter]:
        """Like `create`, for a file that the calling thread adds to again and again."""
        return self.create(group, f"{name}-{threading.get_native_id()}")

    def append(self, group: str, name: str, *contents: Bytes) -> list[Blob]:
        with self.open_log(group, name) as writer:
            return [writer.end_blob(content) for content in contents]

    def stream(self, blob: Blob) -> Iterator[bytes]:
        """A blob's bytes in pieces. Damage is only known, and raised, after the last."""
        checksum = 0
        with self.open(blob) as file:
            for start in range(0, blob["size"], _READ_BYTES):
                piece = file.read(min(_READ_BYTES, blob["size"] - start))
                checksum = crc32(piece, checksum)
                yield piece
        if checksum != blob["crc32"]:
            raise self.damage(blob)

    def read(self, blob: Blob) -> bytes:
        return b"".join(self.stream(blob))

    def read_all(self, blobs: Sequence[Blob]) -> list[bytes]:
        """Many small blobs."""
        contents = [b""] * len(blobs)
        for place, file in self.with_their_files(blobs):
            blob = blobs[place]
            contents[place] = traffic.pread(file, blob["size"], blob["offset"])
            if crc32(contents[place]) != blob["crc32"]:
                raise self.damage(blob)
        return contents

    def with_their_files(self, blobs: Sequence[Blob]) -> Iterator[tuple[int, IO[bytes]]]:
        """Each blob's place among them. A file is opened once, since that is what takes time on a shared filesystem."""
        places = sorted(range(len(blobs)), key=lambda place: blobs[place]["file"])
        for _, (*of_file,) in groupby(places, lambda place: blobs[place]["file"]):
            with self.open(blobs[of_file[0]]) as file:
                yield from ((place, file) for place in of_file)

    def open(self, blob: Blob) -> IO[bytes]:
        """The blob's file, at the blob's start, for content that carries its own checksums."""
        with self.expecting(blob) as path:
            file = traffic.reader(path, traffic.OUT_READ)
        file.seek(blob["offset"])
        return file

    @contextlib.contextmanager
    def expecting(self, blob: Blob) -> Iterator[Path]:
        """The path of its file, whose absence is damage."""
        path = self.folder / blob["file"]
        if not path.exists():
            folders.look_again(self.folder.parent, self.folder, path.parent)
        try:
            yield path
        except FileNotFoundError:
            raise self.damage(blob) from None

    def with_zeros_at_an_end(self, blobs: Sequence[Blob]) -> list[Blob]:
        """Of one file. That is what a lost write leaves, or cutting the file short while it grows."""
        with self.open(blobs[0]) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)

            def is_zero(offset: int) -> bool:
                return not any(traffic.pread(file, _END_BYTES, max(0, offset)))

            return [b for b in blobs if is_zero(b["offset"]) or is_zero(b["offset"] + b["size"] - _END_BYTES)]

    def is_intact(self, blob: Blob) -> bool:
        try:
            return sum(map(len, self.stream(blob))) == blob["size"]
        except DamageError:
            return False

    def damage(self, blob: Blob) -> DamageError:
        return DamageError(
            f"the intermediate file {self.folder / blob['file']} is missing or damaged. "
            "The same command redoes the work behind it."
        )

    def remove_group(self, group: str) -> None:
        shutil.rmtree(self.group_folder(group), ignore_errors=True)
        with contextlib.suppress(OSError):
            self.folder.rmdir()

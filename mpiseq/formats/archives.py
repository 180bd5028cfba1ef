"""tar and zip files. No member is ever written outside the folder that it is unpacked in."""

import contextlib
import os
import shutil
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats.text import explaining_read_errors

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_BLOCK_BYTES = 1 << 20


class Member(NamedTuple):
    name: str
    mode: int
    modified: float
    content: IO[bytes] | None = None
    link: str | None = None
    """From the link's own folder. A member with neither this nor content is a folder."""


def is_archive(name: str) -> bool:
    """By the name alone, as Hadoop and ElasticBLAST decide it."""
    return name.lower().endswith((*_TAR_SUFFIXES, ".zip"))


def members(archive: Path) -> Iterator[Member]:
    """In the order stored. A member's content can be read until the next is asked for."""
    return _zip_members(archive) if archive.name.lower().endswith(".zip") else _tar_members(archive)


def extract(archive: Path, folder: Path) -> None:
    """Unpack into a new folder. Files keep their times, and stay executable.

    An archive is refused if it is damaged, or holds a device, or a name or link that leads outside.
    """
    folder.mkdir(parents=True)
    folder = folder.resolve()
    links: dict[Path, Member] = {}
    try:
        for member in members(archive):
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts:
                raise _refusal(archive, member.name, "would be unpacked outside its folder")
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.link is not None:
                links[path] = member
            elif member.content is None:
                path.mkdir(exist_ok=True)
            else:
                _write(archive, member, member.content, path)
        # Links come last, when every folder exists, so that nothing is written through one.
        for path, member in links.items():
            path.symlink_to(member.link or ".")
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        clash = os.path.relpath(error.filename2 or error.filename, folder)
        raise _refusal(archive, clash, "is there twice, as different kinds of file") from None
    if escaping := [path for path in links if not Path(os.path.realpath(path)).is_relative_to(folder)]:
        shutil.rmtree(folder)
        raise _refusal(archive, links[escaping[0]].name, "is a link that leads outside its folder")


def _write(archive: Path, member: Member, content: IO[bytes], path: Path) -> None:
    with path.open("wb") as file:
        while True:
            with reading(archive):  # Not around the writing: a full disk is not the archive's fault.
                block = content.read(_BLOCK_BYTES)
            if not block:
                break
            file.write(block)
    if member.mode & stat.S_IXUSR:
        path.chmod(path.stat().st_mode | stat.S_IXUSR)
    with contextlib.suppress(OverflowError, ValueError):
        os.utime(path, (member.modified, member.modified))


class _WholeHeader(tarfile.TarInfo):
    """By itself, tarfile takes a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> "_WholeHeader":
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(error) from None


def _tar_members(archive: Path) -> Iterator[Member]:
    with (
        reading(archive),
        archive.open("rb") as raw,
        xopen(raw, "rb", threads=0) as stream,
        tarfile.open(fileobj=stream, mode="r|", tarinfo=_WholeHeader) as tar,
    ):
        for info in tar:
            member = Member(info.name, info.mode, info.mtime)
            if info.isfile():
                yield member._replace(content=tar.extractfile(info))
            elif info.issym():
                yield member._replace(link=info.linkname)
            elif info.islnk():
                way_up = "../" * len(PurePosixPath(info.name).parent.parts)
                yield member._replace(link=str(PurePosixPath(way_up, info.linkname)))
            elif info.isdir():
                yield member
            else:
                raise _refusal(archive, info.name, "is a device or a pipe")
        # A compressor's checksum is at the very end.
        while rest := tar.fileobj.read(_BLOCK_BYTES):
            if rest.strip(b"\0"):
                raise InputError(
                    f"{archive} goes on after its end, as when archives are joined. Pack it anew."
                )


def _zip_members(archive: Path) -> Iterator[Member]:
    with reading(archive), zipfile.ZipFile(archive) as packed:
        for info in packed.infolist():
            member = Member(info.filename, info.external_attr >> 16, time.mktime((*info.date_time, 0, 0, -1)))
            if info.flag_bits & 1:
                raise _refusal(archive, info.filename, "is encrypted")
            if info.is_dir():
                yield member
            elif stat.S_ISLNK(member.mode):
                yield member._replace(link=os.fsdecode(packed.read(info)))
            else:
                with packed.open(info) as content:
                    yield member._replace(content=content)


@contextlib.contextmanager
def reading(archive: Path) -> Iterator[None]:
    """Explains the errors of reading an archive, or a member's content."""
    with explaining_read_errors(archive):
        try:
            yield
        except (tarfile.TarError, zipfile.BadZipFile, NotImplementedError) as error:
            raise EOFError(error) from error


def _refusal(archive: Path, member: str, fault: str) -> InputError:
    return InputError(f"cannot unpack {archive}: {member!r} {fault}. Pack the archive without it.")

"""Listing the input files, and naming their outputs."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mpiseq.errors import InputError, UsageError
from mpiseq.formats.text import explaining_read_errors
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, Url
from mpiseq.system.files import partial_path

_LONGEST_NAME = 255


def name_outputs(
    locations: Sequence[Location], suffix: str, out: Path, reserved: Collection[str] = ()
) -> dict[str, Location]:
    """Each input, by the name of its output in `out`. Paths are absolute."""
    sources: dict[str, Location] = {}
    for source in (source for location in locations for source in _files_at(location, out)):
        name = source.name + suffix
        if source.name in ("", ".."):
            raise UsageError(f"{source} does not end in a file's name. Give the URL of each file.")
        if name in reserved or len(os.fsencode(partial_path(Path(name)))) > _LONGEST_NAME:
            fault = "is a name that mpiseq needs" if name in reserved else "is too long a name"
            raise UsageError(f"the output of {source}, {name}, {fault}. Rename the file, or change --suffix.")
        if (other := sources.setdefault(name, source)) != source:
            raise UsageError(f"{other} and {source} would both write {name}. Rename one, or use another OUT.")
    place = out.resolve()
    for source in sources.values():
        real = Path(os.path.realpath(source)) if isinstance(source, Path) else None
        if real and real.parent == place and real.name in sources:
            raise UsageError(f"{source} is both an input and an output. Use another OUT.")
    return sources


def stamp(location: Location, out: Path) -> str:
    """Changes with the size or time of a file, or of any in a folder. `out` may lie in that folder."""
    if isinstance(location, Url) or not location.is_dir():
        status = remote.stat(location)
        return f"{status.size} bytes, version {status.version}"
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(location):
        subfolders[:] = sorted(name for name in subfolders if Path(folder, name).resolve() != out.resolve())
        for path in filter(Path.is_file, (Path(folder, name) for name in sorted(names))):
            digest.update(ascii((str(path.relative_to(location)), stamp(path, out))).encode())
    return digest.hexdigest()[:16]


def _files_at(location: Location, out: Path) -> Iterator[Location]:
    """Those that are missing too, since each fails alone."""
    if isinstance(location, Url):
        yield location
    elif not location.is_dir():
        if location.is_relative_to("/proc") or (location.exists() and not location.is_file()):
            raise UsageError(f"{location} is a pipe or a device, which cannot be read again. Name a file.")
        yield location.absolute()
    elif location.resolve() == out.resolve():
        raise UsageError(f"{location} is OUT too, so its outputs would become inputs. Use another OUT.")
    else:
        with explaining_read_errors(location):
            paths = [path for path in location.absolute().iterdir() if not path.name.startswith(".")]
        if not (files := sorted(path for path in paths if path.is_file() or not path.exists())):
            raise InputError(f"{location} holds no file. Subfolders are not searched; name them too.")
        yield from files

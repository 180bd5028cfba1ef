"""Folders that outlive a job: where they go, and how they appear once and whole."""

import contextlib
import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from mpiseq.errors import ResourceError
from mpiseq.system import locks
from mpiseq.system.files import sync_file

Progress: TypeAlias = Callable[[str, int, int], None]
"""Is told a step's name, the work done and the work in all."""

FORMAT_VERSION = 1

_MANIFEST = "manifest.json"
_CLOCK_TICK_NS = 2_000_000_000
_REMEDY = "Give --index-dir a folder with room that every node can read."


def places_for(fasta: Path, index_dir: Path | None) -> tuple[Path, ...]:
    """The folders that may hold what is stored for a FASTA, best first."""
    if index_dir:
        return (index_dir.absolute(),)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    # A link may be one task's own, as in Nextflow, so what is stored beside its target is of more use.
    beside = [path.with_name(path.name + ".mpiseq") for path in reversed(chain_of_links(fasta))]
    return *beside, cache / "mpiseq"


def chain_of_links(path: Path) -> list[Path]:
    """A path, and each that it leads to in turn."""
    chain = [path]
    while path.is_symlink() and path.exists():
        target = path.parent / path.readlink()
        path = target.parent.resolve() / target.name
        chain.append(path)
    return chain


def first_writable(paths: Sequence[Path]) -> Path:
    """The first that `publish` or `write_note` can make or replace, whatever other users have left there."""
    for path in paths:
        if all(map(_can_write, (path, _draft_of(path), _lock_of(path)))):
            return path
    raise ResourceError(f"cannot write the index to {' or '.join(map(str, paths))}. {_REMEDY}")


def _can_write(path: Path) -> bool:
    nearest = next(other for other in (path, *path.parents) if os.access(other, os.F_OK))
    mode = nearest.stat().st_mode
    if not stat.S_ISDIR(mode):
        return nearest == path and os.access(path, os.W_OK)
    # os.access lets root write anywhere, but a folder marked read-only is meant to stay as it is.
    return bool(mode & 0o222) and os.access(nearest, os.W_OK | os.X_OK)


def _draft_of(folder: Path) -> Path:
    return folder.with_name(folder.name + ".partial")


def _lock_of(folder: Path) -> Path:
    return folder.with_name(folder.name + ".lock")


def stamp(paths: Sequence[Path]) -> list[list[int]]:
    """What changes whenever one of the files does."""
    return [[status.st_size, status.st_mtime_ns, status.st_ctime_ns] for status in map(Path.stat, paths)]


def has_settled(paths: Sequence[Path]) -> bool:
    """Whether any further edit will change the stamp. One within the same tick of the clock would not."""
    return all(abs(time.time_ns() - path.stat().st_ctime_ns) >= _CLOCK_TICK_NS for path in paths)


def read_note(path: Path) -> dict[str, Any]:
    """A JSON file of this format version, or nothing."""
    try:
        note: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return note if note.get("version") == FORMAT_VERSION else {}


def write_note(path: Path, **fields: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    draft.write_text(json.dumps({"version": FORMAT_VERSION, **fields}))
    draft.replace(path)


def manifest(folder: Path) -> dict[str, Any]:
    """What `publish` noted about a folder, or nothing if one of its files is missing or has another size."""
    note = read_note(folder / _MANIFEST)
    try:
        whole = all((folder / name).stat().st_size == size for name, size in note.get("sizes", {}).items())
    except FileNotFoundError:
        return {}
    return note if whole else {}


def publish(folder: Path, fill: Callable[[Path], dict[str, Any]], progress: Progress) -> bool:
    """Make a folder, unless another job does so first. Returns whether this call made it.

    `fill` writes the files into a draft of the folder, and returns the fields of its manifest.
    """
    draft = _draft_of(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(_lock_of(folder), progress):
            if manifest(folder):
                return False
            shutil.rmtree(draft, ignore_errors=True)
            for name in [_MANIFEST, *read_note(folder / _MANIFEST).get("sizes", {})]:
                (folder / Path(name).name).unlink(missing_ok=True)
            draft.mkdir()
            try:
                fields = fill(draft)
                sizes = {path.name: path.stat().st_size for path in draft.iterdir()}
                write_note(draft / _MANIFEST, sizes=sizes, **fields)
                for path in draft.iterdir():
                    with path.open("rb") as file:
                        sync_file(file)
                # File by file: a reference's folder may hold indexes made from its copy in another place.
                folder.mkdir(exist_ok=True)
                for name in [*sizes, _MANIFEST]:
                    (draft / name).replace(folder / name)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise ResourceError(f"cannot write {folder}: {error}. {_REMEDY}") from error
    return True


@contextlib.contextmanager
def _lock(path: Path, progress: Progress) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(locks.exclusive(path, patience=0))
        except locks.Busy:
            progress("waiting for another job's index", 0, 1)
            held.enter_context(locks.exclusive(path))
            progress("waiting for another job's index", 1, 1)
        yield

"""A BLAST database at a URL, named as ElasticBLAST names it: by its files' address without their suffixes."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.storage import remote
from mpiseq.storage.urls import Url
from mpiseq.tools.blast import database
from mpiseq.tools.blast.database import Database
from mpiseq.tools.blast.programs import Program

_FORMAT_VERSION = 1
# A web server cannot list a folder, so each is asked for. They follow the molecule's letter.
_ENDINGS = "al in hr sq db js og os ot tf to ni nd si sd hi hd pi pd aa ab ac ba bb bc".split()  # noqa: SIM905


def fetch(
    url: Url, program: Program, folder: Path, progress: Callable[[str, int, int], None]
) -> Database | None:
    """None if there is no such database. The copy's folder is named after the versions of its files."""
    letter = program.database[0]
    if not any(remote.stat_if_readable(url.extended(f".{letter}{end}")) for end in ("al", "in")):
        return None
    suffixes = [letter + end for end in _ENDINGS] + [*database.PROFILE_SUFFIXES] * program.searches_profiles
    copies: dict[str, Path] = {}

    def fetch_file(name: str) -> None:
        if "/" in name:
            raise InputError(f"{url} has a part in another folder: {name}. Keep all its files together.")
        if name not in copies and remote.stat_if_readable(url.beside(name)):
            copies[name] = remote.fetch(url.beside(name), folder, (), progress)

    stems = [url.name]
    for stem in stems:  # It grows with each alias.
        for suffix in suffixes:
            fetch_file(f"{stem}.{suffix}")
        alias = copies.get(f"{stem}.{letter}al")
        for key, name in database.alias_entries(alias) if alias else ():
            if key != "DBLIST":
                fetch_file(name)
            elif name not in stems:
                stems.append(name)
    versions = hashlib.sha256(ascii([path.parent.name for path in copies.values()]).encode()).hexdigest()[:16]
    tables = {table for name in copies for table in database.lookup_tables(name)}
    for name in [*sorted(tables), *database.TAXON_NAMES]:
        fetch_file(name)
    place = folder.absolute() / f"{versions}-links.v{_FORMAT_VERSION}"
    place.mkdir(exist_ok=True)
    for name, copy in copies.items():
        with contextlib.suppress(FileExistsError):
            (place / name).symlink_to(os.path.relpath(copy, place))
    return database.fit_for(program, Database(place / url.name, program.database, is_in_place=False))

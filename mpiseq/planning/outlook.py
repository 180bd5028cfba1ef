"""What a job would find for a reference, and what it would have to make. Little is read, and nothing written."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta import read_fasta
from mpiseq.formats.text import stream_lines
from mpiseq.planning import input_sizes
from mpiseq.reference import store
from mpiseq.reference.layout import IndexKind, part
from mpiseq.reference.prepared import user_prefixes
from mpiseq.system.folders import matching

_MOST_BYTES_READ = 1 << 22


@dataclass(frozen=True)
class IndexOutlook:
    action: Literal["use", "convert", "build"]
    place: Path
    """Where the index is, or the folder under which it would go."""


@dataclass(frozen=True)
class ReferenceOutlook:
    source: Path
    places: tuple[Path, ...]
    length: int
    contigs: list[Contig]
    """Empty if only reading the whole file would tell. `length` is then an estimate."""
    stored: Path | None
    """The folder of its plain copy, if it has one."""

    @property
    def place_to_write(self) -> Path:
        return store.first_writable(self.places)

    def index(self, kind: IndexKind) -> IndexOutlook:
        if found := self._find(kind):
            return IndexOutlook("use", found)
        return IndexOutlook("convert" if any(map(self._find, IndexKind)) else "build", self.place_to_write)

    def tool_index(self, tool: str) -> IndexOutlook:
        """Another version of the program, or other options, may need another."""
        if found := self._stored_index(f"{tool}-*"):
            return IndexOutlook("use", found)
        return IndexOutlook("build", self.place_to_write)

    def _find(self, kind: IndexKind) -> Path | None:
        beside = (prefix for prefix in user_prefixes(self.source) if self._seems_to_belong(prefix, kind))
        return self._stored_index(kind.value) or next(beside, None)

    def _stored_index(self, pattern: str) -> Path | None:
        folders = [place / self.stored.name for place in self.places] if self.stored else []
        return next(filter(store.manifest, (path for f in folders for path in _stored_in(f, pattern))), None)

    def _seems_to_belong(self, prefix: Path, kind: IndexKind) -> bool:
        """By the files' sizes. A job compares their content."""
        with contextlib.suppress(OSError, ValueError, IndexError), part(prefix, ".ann").open("rb") as ann:
            length = self.length if self.contigs else int(ann.readline().split()[0])
            return all(os.access(part(prefix, suffix), os.R_OK) for suffix in kind.suffixes) and all(
                part(prefix, suffix).stat().st_size == size
                for suffix, size in kind.file_sizes(length).items()
            )
        return False


def look_at_reference(fasta: Path, index_dir: Path | None) -> ReferenceOutlook:
    fasta = fasta.absolute()
    if not os.access(fasta, os.R_OK) or not fasta.is_file():
        raise InputError(f"the reference {fasta} is not a file that can be read. Check its path and mode.")
    places = store.places_for(fasta, index_dir)
    stored, note = _stored_copy(fasta, places)
    contigs = [Contig(*fields) for fields in note.get("contigs", [])]
    contigs = contigs or _contigs_if_small(fasta) or _contigs_in_fai(fasta)
    length = sum(contig.length for contig in contigs) or input_sizes.bases_in(fasta, input_sizes.letters)
    return ReferenceOutlook(fasta, places, round(length), contigs, stored)


def _stored_in(place: Path, pattern: str) -> list[Path]:
    return [
        path for path in sorted(matching(place, pattern)) if not path.name.endswith((".lock", ".partial"))
    ]


def _stored_copy(fasta: Path, places: tuple[Path, ...]) -> tuple[Path | None, dict[str, Any]]:
    """A FASTA is known by its stamp, or else by having been copied from this path since it last changed."""
    stamp = store.stamp([fasta])
    notes = (store.read_note(path) for place in places for path in _stored_in(place, "stamps/*.json"))
    digests = {note.get("digest") for note in notes if note.get("stamp") == stamp}
    for folder in (folder for place in places for folder in _stored_in(place, f"*.v{store.FORMAT_VERSION}")):
        if note := store.manifest(folder):
            is_newer = (folder / "manifest.json").stat().st_mtime >= fasta.stat().st_ctime
            if note["digest"] in digests or (is_newer and Path(note["source"]).resolve() == fasta.resolve()):
                return folder, note
    return None, {}


class _TooLarge(Exception):
    pass


def _contigs_if_small(fasta: Path) -> list[Contig]:
    """Either way, refuses a file that does not start as FASTA."""

    def stop_early(done: int, total: int) -> None:
        if _MOST_BYTES_READ < done < total:
            raise _TooLarge

    with contextlib.suppress(_TooLarge):
        return [Contig(record.name, len(record.bases)) for record in read_fasta(fasta, stop_early)]
    return []


def _contigs_in_fai(fasta: Path) -> list[Contig]:
    for fai in (part(path, ".fai") for path in store.chain_of_links(fasta)):
        with contextlib.suppress(OSError, ValueError, InputError):
            if fai.stat().st_mtime >= fasta.stat().st_mtime:
                rows = (line.split("\t") for line in stream_lines(fai))
                return [Contig(name, int(length)) for name, length, *_ in rows]
    return []

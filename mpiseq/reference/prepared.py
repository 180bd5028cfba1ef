"""A checked, plain copy of the user's reference, stored under the digest of its content."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mpiseq.errors import InputError, ResourceError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta import FastaRecord, read_fasta, write_record
from mpiseq.formats.fasta.reference import Reference
from mpiseq.reference import store
from mpiseq.reference.layout import part
from mpiseq.reference.workers import while_reading

_FASTA_NAME = "reference.fa"
_LARGEST_ALT = 32 << 20
_ALT_CONTIG = re.compile(r".*_alt|.*_hap\d+|HLA-.*\*.*")


@dataclass(frozen=True)
class PreparedReference:
    folder: Path
    digest: str
    """Of the names and sequences, so the same however the FASTA was saved."""
    contigs: list[Contig]
    alt: Path | None
    """The user's list of ALT contigs."""
    alt_digest: str | None
    warnings: list[str]
    source: Path
    """The user's FASTA."""
    places: tuple[Path, ...]
    """Where its indexes may be stored, best first."""
    node_folder: Path | None = None
    """Where this node has a copy of `files`."""

    @property
    def fasta(self) -> Path:
        """The upper-case plain copy, which has a `.fai` and a `.dict`."""
        return (self.node_folder or self.folder) / _FASTA_NAME

    @property
    def files(self) -> list[Path]:
        return [self.fasta, part(self.fasta, ".fai"), self.fasta.with_suffix(".dict")]

    @property
    def length(self) -> int:
        return sum(contig.length for contig in self.contigs)

    def open(self) -> Reference:
        return Reference(self.fasta, self.contigs)


def prepare_reference(fasta: Path, index_dir: Path | None, progress: store.Progress) -> PreparedReference:
    """Check a FASTA and store its plain copy, or find the copy that an earlier call stored."""
    fasta = fasta.absolute()
    if not os.access(fasta, os.R_OK) or not fasta.is_file():
        raise InputError(f"the reference {fasta} is not a file that can be read. Check its path and mode.")
    places = store.places_for(fasta, index_dir)
    digest = _digest_of_file(fasta, places, progress)
    folders = [place / f"{digest[:32]}.v{store.FORMAT_VERSION}" for place in places]
    folder = next(filter(store.manifest, folders), None)
    if folder is None:
        folder = store.first_writable(folders)
        store.publish(folder, partial(_write_copy, fasta, digest, progress), progress)
    contigs = [Contig(*fields) for fields in store.manifest(folder)["contigs"]]

    alt = next(filter(Path.is_file, (part(prefix, ".alt") for prefix in user_prefixes(fasta))), None)
    alt_text = _read_alt(alt) if alt else b""
    alt_digest = hashlib.sha256(alt_text).hexdigest() if alt else None
    warnings = _alt_warnings(fasta, contigs, alt, alt_text)
    return PreparedReference(folder, digest, contigs, alt, alt_digest, warnings, fasta, places)


def user_prefixes(fasta: Path) -> list[Path]:
    """Where a user's own index may be, in bwa's order: beside the FASTA, its target, or a link between."""
    paths = dict.fromkeys([fasta, fasta.resolve(), *store.chain_of_links(fasta)])
    return [prefix for path in paths for prefix in (part(path, ".64"), path)]


def _digest_of_file(fasta: Path, places: Sequence[Path], progress: store.Progress) -> str:
    note_name = f"stamps/{hashlib.sha256(bytes(fasta.resolve())).hexdigest()[:32]}.json"
    settled, stamp = store.has_settled([fasta]), store.stamp([fasta])
    for place in places:
        note = store.read_note(place / note_name)
        if note.get("stamp") == stamp:
            return str(note["digest"])
    digest = _digest(while_reading(_describe, read_fasta(fasta, partial(progress, "checking the reference"))))
    if settled:
        with contextlib.suppress(OSError, ResourceError):  # The note only saves time.
            note_path = store.first_writable([place / note_name for place in places])
            store.write_note(note_path, stamp=stamp, digest=digest)
    return digest


def _describe(record: FastaRecord) -> Contig:
    return Contig(
        record.name, len(record.bases), hashlib.md5(record.bases, usedforsecurity=False).hexdigest()
    )


def _sequence_dictionary(contigs: Iterable[Contig]) -> str:
    return "".join(f"@SQ\tSN:{name}\tLN:{length}\tM5:{md5}\n" for name, length, md5 in contigs)


def _digest(contigs: Iterable[Contig]) -> str:
    return hashlib.sha256(_sequence_dictionary(contigs).encode()).hexdigest()


def _write_copy(fasta: Path, digest: str, progress: store.Progress, folder: Path) -> dict[str, Any]:
    copy = folder / _FASTA_NAME
    fai_lines = []

    def copied() -> Iterator[FastaRecord]:
        with copy.open("wb") as file:
            for record in read_fasta(fasta, partial(progress, "copying the reference")):
                yield record
                fai_lines.append(write_record(file, record))

    contigs = list(while_reading(_describe, copied()))
    if _digest(contigs) != digest:
        raise InputError(f"{fasta} changed while it was being read. Run again when it is complete.")
    part(copy, ".fai").write_text("".join(fai_lines))
    copy.with_suffix(".dict").write_text("@HD\tVN:1.6\n" + _sequence_dictionary(contigs))
    return {"source": str(fasta.resolve()), "digest": digest, "contigs": contigs}


def _read_alt(alt: Path) -> bytes:
    try:
        if alt.stat().st_size > _LARGEST_ALT:
            raise InputError(
                f"{alt} is larger than {_LARGEST_ALT >> 20} MiB. Is it bwa's list of ALT contigs?"
            )
        return alt.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the list of ALT contigs {alt}: {error.strerror}") from error


def _alt_warnings(fasta: Path, contigs: Sequence[Contig], alt: Path | None, alt_text: bytes) -> list[str]:
    if alt:
        listed = {line.partition(b"\t")[0] for line in alt_text.splitlines()}
        if any(contig.name.encode() in listed for contig in contigs):
            return []
        return [f"{alt} names no contig of {fasta.name}, so no contig is treated as ALT."]
    alt_names = [contig.name for contig in contigs if _ALT_CONTIG.fullmatch(contig.name)]
    if not 0 < len(alt_names) < len(contigs):
        return []
    return [
        f"{fasta.name} has ALT contigs ({alt_names[0]}, {len(alt_names):,} in all) but no .alt file. Reads "
        "there get mapping quality 0, and their variants are missed. "
        f"Add {part(fasta, '.alt')}, or use a reference without ALT contigs."
    ]

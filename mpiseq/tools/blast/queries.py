"""Queries as users keep them: FASTA or FASTQ, plain or compressed, in files, folders and archives."""

import codecs
import hashlib
import io
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats import archives, bgzf
from mpiseq.formats.text import explaining_read_errors, read_lines
from mpiseq.storage.urls import Location, parse_location
from mpiseq.tools.blast.programs import Molecule

LIST_SUFFIX = ".query-list"

Objection = Callable[[bytes], str | None]
"""Why a search cannot take a query with these letters."""

_BLOCK_BYTES = 1 << 18
_SEQUENCE_NAME = re.compile(r"\.(f[ansq]|f[ans]a|ffn|fas|fast[aq]|pep)(\.(b?gz|bz2|xz|zst))?$", re.IGNORECASE)
# BLAST skips these, and so must the lengths that batches are cut by.
_NOT_LETTERS = (string.whitespace + string.digits + "-").encode()
_LETTERS = string.ascii_letters.encode() + b"*"
_BASES = b"ACGTUNacgtun"
_ONLY_IN_PROTEINS = b"EFILPQefilpq"
_COMMENT = re.compile(rb"^[;#!].*", re.MULTILINE)
_PREAMBLE = re.compile(rb"\A(?:\s+|[;#!].*)*")
_LETTERS_THAT_PROVE_DNA = 50


class Query(NamedTuple):
    title: bytes
    letters: bytes
    qualities: bytes | None = None

    @property
    def name(self) -> bytes:
        return (self.title.split(maxsplit=1) or [b""])[0]

    def as_fasta(self) -> bytes:
        return b">%s\n%s\n" % (self.title, self.letters)

    def as_fastq(self) -> bytes:
        return b"@%s\n%s\n+\n%s\n" % (self.title, self.letters, self.qualities or b"")


class QueryFile(NamedTuple):
    path: Path
    name: str
    """As the user knows it."""
    may_be_other: bool = False
    """It was found in a folder, where not every file need hold sequences."""


@dataclass(frozen=True)
class Census:
    queries: int
    letters: int
    digest: str
    is_fastq: bool


def listed_in(path: Path, origin: Location) -> list[Location]:
    """The entries of a query list, of which `path` is a copy. Relative ones start from the list's folder."""
    entries = [line.strip() for line in read_lines(path)]
    places = [parse_location(entry) for entry in entries if entry and not entry.startswith("#")]
    if not places:
        raise InputError(f"{origin} lists no file. Put a path or URL on each line.")
    beside: Callable[[str], Location] = origin.parent.joinpath if isinstance(origin, Path) else origin.beside
    return [beside(str(place)) if isinstance(place, Path) else place for place in places]


def files_in(folder: Path, warn: Callable[[str], None] = lambda warning: None) -> list[QueryFile]:
    with explaining_read_errors(folder):
        visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    paths = [path for path in visible if not path.is_dir()]
    if not paths:
        raise InputError(f"{folder} holds no query file. Subfolders are not searched; name them too.")
    if len(paths) < len(visible):
        warn(f"the subfolders of {folder}, such as {next(filter(Path.is_dir, visible)).name}, are left out.")
    return [QueryFile(path, str(path), may_be_other=True) for path in paths]


def take_census(
    files: Sequence[QueryFile],
    molecule: Molecule,
    need: str,
    warn: Callable[[str], None] = lambda warning: None,
    objection: Objection | None = None,
) -> Census:
    """Read everything once, so that bad input is found before any search. `need` says who wants `molecule`."""
    digest, queries, letters, is_fastq = hashlib.sha256(), 0, 0, True
    for name, blocks in _sources(files, warn):
        count = size = bases = residues = 0
        for block in blocks:
            text = b"".join([query.letters for query in block])
            if text.translate(None, _LETTERS) or objection:
                _check_each(name, count, block, objection)
            count, size = count + len(block), size + len(text)
            bases += len(text) - len(text.translate(None, _BASES))
            residues += len(text) - len(text.translate(None, _ONLY_IN_PROTEINS))
            is_fastq = is_fastq and block[0].qualities is not None
            digest.update(b"".join([b"%s\n%s\n%s\n" % (*query[:2], query[2] or b"") for query in block]))
        if not size:
            raise InputError(f"{name} holds no sequence. Leave it out, or check that it is complete.")
        if (found := _molecule(size, bases, residues)) not in (molecule, None):
            raise InputError(f"{name} holds {found} sequences, and {need}. Choose another --program.")
        queries, letters = queries + count, letters + size
    if not queries:
        raise InputError(f"there is no FASTA or FASTQ in {files[0].name}.")
    return Census(queries, letters, digest.hexdigest(), is_fastq)


def stream(files: Sequence[QueryFile]) -> Iterator[Query]:
    for _, blocks in _sources(files, lambda warning: None):
        for block in blocks:
            yield from block


def _check_each(name: str, before: int, block: Iterable[Query], objection: Objection | None) -> None:
    for number, query in enumerate(block, before + 1):
        where = f"{name}: record {number:,} ({query.name.decode(errors='replace')})"
        if strange := query.letters.translate(None, _LETTERS):
            remedy = "Start each header on a line of its own" if b">" in strange else "Remove it"
            raise InputError(f"{where} has {strange[:1].decode('latin-1')!a} in its sequence. {remedy}.")
        if objection and (fault := objection(query.letters)):
            raise InputError(f"{where} {fault}. Remove it.")


def _molecule(letters: int, bases: int, residues: int) -> Molecule | None:
    """None if it could be either."""
    if residues > 0.1 * letters:  # They make up a third of an average protein.
        return "protein"
    return "nucleotide" if bases > 0.95 * letters and letters >= _LETTERS_THAT_PROVE_DNA else None


def _sources(
    files: Sequence[QueryFile], warn: Callable[[str], None]
) -> Iterator[tuple[str, Iterator[list[Query]]]]:
    """Each file or member of an archive, by name, with its queries in blocks."""
    for name, content, may_be_other in _contents(files):
        texts = _texts(name, content)
        text = next(texts, b"")
        if text.startswith(b"@"):
            yield name, _fastq(name, text, texts)
        elif text.startswith(b">"):
            yield name, _fasta(text, texts)
        elif may_be_other and not _SEQUENCE_NAME.search(name):
            warn(f"{name} is neither FASTA nor FASTQ, and is left out.")
        elif text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(f"{name} is UTF-16. Save it as plain text, encoded as UTF-8.")
        elif text:
            raise InputError(
                f"{name} is neither FASTA nor FASTQ: it starts with {text[:20].decode('latin-1')!a}, "
                "not with a '>' or '@' line."
            )
        else:
            yield name, iter(())


def _contents(files: Sequence[QueryFile]) -> Iterator[tuple[str, IO[bytes], bool]]:
    for path, name, may_be_other in files:
        if archives.is_archive(path.name):
            yield from _members(path, name)
            continue
        with explaining_read_errors(Path(name)), path.open("rb") as raw:
            if bgzf.lacks_end(path):
                raise EOFError("bgzip's end-of-file block is missing")
            yield name, raw, may_be_other


def _members(archive: Path, name: str) -> Iterator[tuple[str, IO[bytes], bool]]:
    for member in archives.members(archive):
        if PurePosixPath(member.name).name.startswith("."):
            continue
        if member.link is not None:
            raise InputError(f"{name}: {member.name} is a link. Pack the file itself, as tar -h does.")
        if member.content:
            yield f"{name}: {member.name}", io.BufferedReader(_Unseekable(archive, member.content)), True


class _Unseekable(io.RawIOBase):
    """A member of a streamed tar file, which cannot even say that it is one."""

    def __init__(self, archive: Path, member: IO[bytes]) -> None:
        self._archive, self._member = archive, member

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        with archives.reading(self._archive):
            data = self._member.read(len(view))
        view[: len(data)] = data
        return len(data)


def _texts(name: str, content: IO[bytes]) -> Iterator[bytes]:
    """The text after any opening comments, in blocks of whole lines that end in a bare newline."""
    with (
        explaining_read_errors(Path(name)),
        xopen(content, "rt", threads=0, encoding="latin-1") as file,
    ):
        is_first = True
        while text := file.read(_BLOCK_BYTES):
            # Files that were joined with `cat` may each have a byte order mark.
            block = (text + file.readline()).encode("latin-1").replace(codecs.BOM_UTF8, b"")
            if is_first:
                block = _PREAMBLE.sub(b"", block)
            if block:
                is_first = False
                yield block if block.endswith(b"\n") else block + b"\n"


def _fasta(first: bytes, texts: Iterator[bytes]) -> Iterator[list[Query]]:
    unfinished = [first]
    for text in texts:
        cut = text.rfind(b"\n>") + 1
        if cut or text.startswith(b">"):
            yield _fasta_records(b"".join([*unfinished, text[:cut]]))
            unfinished = []
        unfinished.append(text[cut:])
    yield _fasta_records(b"".join(unfinished))


def _fasta_records(text: bytes) -> list[Query]:
    if b"\n;" in text or b"\n#" in text or b"\n!" in text:
        text = _COMMENT.sub(b"", text)
    records = (record.partition(b"\n") for record in text[1:].split(b"\n>"))
    return [Query(title.rstrip(), letters.translate(None, _NOT_LETTERS)) for title, _, letters in records]


def _fastq(name: str, first: bytes, texts: Iterator[bytes]) -> Iterator[list[Query]]:
    lines = (line.rstrip() for text in chain([first], texts) for line in text.split(b"\n")[:-1])
    block: list[Query] = []
    size = 0
    for number, title in enumerate(filter(None, lines), 1):  # Blank lines count only inside a record.
        letters, plus, qualities = next(lines, b""), next(lines, b""), next(lines, b"")
        if title[:1] != b"@" or plus[:1] != b"+" or len(letters) != len(qualities):
            raise InputError(
                f"{name}: record {number:,} is not FASTQ's four lines: @name, the bases, +, and as many "
                "qualities. The file may be cut short, or its lines wrapped."
            )
        if size > _BLOCK_BYTES:
            yield block
            block, size = [], 0
        block.append(Query(title[1:], letters, qualities))
        size += len(title) + 2 * len(letters)
    yield block

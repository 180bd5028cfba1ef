"""Reads a reference FASTA as users save it, and writes it in one plain form."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.text import READ_ERRORS

MAX_CONTIG_LENGTH = 2**31 - 1
LINE_WIDTH = 60

_BLOCK_BYTES = 1 << 18
_LONGEST_TITLE = 1 << 20
_LONGEST_NAME = 1000
_IUPAC_AND_MASK = b"ACGTNRYSWKMBDHVX"
_BLANKS = b" \t\n"
_NOT_A_BASE = 0
_AS_BASES = bytes(byte if byte in _IUPAC_AND_MASK else _NOT_A_BASE for byte in bytes(range(256)).upper())
_SAM_NAME = re.compile(rb"[0-9A-Za-z!#$%&+./:;?@^_|~-][0-9A-Za-z!#$%&*+./:;=?@^_|~-]*")


class FastaRecord(NamedTuple):
    name: str
    bases: bytearray
    """In upper case, with ambiguity codes kept."""


def read_fasta(
    path: Path, progress: Callable[[int, int], None] = lambda done, total: None
) -> Iterator[FastaRecord]:
    """Each contig of a plain or compressed FASTA. `progress` is told the file's bytes read and in all."""
    names: set[str] = set()
    record = None
    for is_header, text in _headers_and_sequence(_blocks(path, progress)):
        if is_header:
            if record:
                yield _not_empty(path, record)
            record = FastaRecord(_new_name(path, text, names), bytearray())
        elif record:
            _extend(path, record, text)
        elif text.strip():
            raise InputError(
                f"{path} is not a FASTA file: it starts with {text.strip()[:20]!r}, not with a '>' line. "
                "Give the reference genome as FASTA, plain or gzipped."
            )
    if not record:
        raise InputError(f"{path} holds no sequence. Give the reference genome as FASTA, plain or gzipped.")
    yield _not_empty(path, record)


def write_record(file: BinaryIO, record: FastaRecord) -> str:
    """Append a contig to a FASTA file, and return its line of the `.fai`."""
    file.write(f">{record.name}\n".encode())
    length = len(record.bases)
    width = min(length, LINE_WIDTH)
    fai_line = f"{record.name}\t{length}\t{file.tell()}\t{width}\t{width + 1}\n"
    whole = length - length % width
    rows = np.frombuffer(record.bases, np.uint8, whole).reshape(-1, width)
    lines = np.full((min(len(rows), _BLOCK_BYTES // width), width + 1), ord("\n"), np.uint8)
    for start in range(0, len(rows), len(lines)):
        block = rows[start : start + len(lines)]
        lines[: len(block), :-1] = block
        file.write(lines[: len(block)].data)
    if whole < length:
        file.write(record.bases[whole:] + b"\n")
    return fai_line


def _blocks(path: Path, progress: Callable[[int, int], None]) -> Iterator[bytes]:
    """The file's text in blocks, which ignore lines, because one may hold a chromosome."""
    try:
        size = path.stat().st_size
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
            if bgzf.lacks_end(path):
                raise EOFError("bgzip's end-of-file block is missing")
            block = file.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            while block:
                yield block.replace(b"\r", b"\n")
                progress(raw.tell(), size)
                block = file.read(_BLOCK_BYTES)
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read the reference {path}: {error.strerror}") from error
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from error


def _headers_and_sequence(blocks: Iterator[bytes]) -> Iterator[tuple[bool, bytes]]:
    """A header comes whole, unless it is too long."""
    rest = b"\n"
    for block in chain(blocks, [b"\n"]):
        text = rest + block
        continued, *records = text.split(b"\n>") if b">" in text else [text]
        rest = b"\n" * text.endswith(b"\n")
        if records and b"\n" not in records[-1] and len(records[-1]) <= _LONGEST_TITLE:
            rest = b"\n>" + records.pop()
        yield False, continued
        for record in records:
            header, _, sequence = record.partition(b"\n")
            yield True, header
            yield False, sequence


def _new_name(path: Path, header: bytes, names: set[str]) -> str:
    if len(header) > _LONGEST_TITLE:
        raise InputError(
            f"{path}: the '>' line of contig {len(names) + 1} is longer than {_LONGEST_TITLE >> 20} MiB. "
            "Shorten it, and start the bases on a new line."
        )
    word = (header.split(maxsplit=1) or [b""])[0]
    name = word.decode(errors="replace")
    if len(word) > _LONGEST_NAME:
        raise InputError(
            f"{path}: the name of contig {len(names) + 1} has over {_LONGEST_NAME:,} characters. Shorten it."
        )
    if not _SAM_NAME.fullmatch(word):
        raise InputError(
            f"{path}: contig {len(names) + 1} is named {name!r}, which SAM and VCF do not allow. Give it an "
            "ASCII name with no comma, backslash, quote or bracket that does not start with * or =."
        )
    if name in names:
        raise InputError(
            f"{path}: two contigs are named {name!r}. A name ends at the first space; make each one unique."
        )
    names.add(name)
    return name


def _extend(path: Path, record: FastaRecord, text: bytes) -> None:
    bases = text.translate(_AS_BASES, _BLANKS)
    if (place := bases.find(_NOT_A_BASE)) >= 0:
        strange = text.translate(None, _BLANKS)[place : place + 1].upper()
        remedy = (
            "Start each '>' header on a line of its own."
            if strange == b">"
            else "The reference must be DNA: not protein, RNA or a gapped alignment."
        )
        raise InputError(
            f"{path}: contig {record.name!r} has {strange.decode('latin-1')!a} at position "
            f"{len(record.bases) + place + 1:,}. {remedy}"
        )
    if len(record.bases) + len(bases) > MAX_CONTIG_LENGTH:
        raise InputError(
            f"{path}: contig {record.name!r} is longer than the {MAX_CONTIG_LENGTH:,} bases that BAM allows. "
            "Split it into parts."
        )
    record.bases.extend(bases)


def _not_empty(path: Path, record: FastaRecord) -> FastaRecord:
    if not record.bases:
        raise InputError(
            f"{path}: contig {record.name!r} has no bases. Remove it, or check that the file is complete."
        )
    return record

"""Turning text into queries. FASTA is read as BLAST reads it.

The text comes in blocks of whole lines. Only a line of over LONGEST_LINE bytes goes on in the next block.
"""

import re
import string
import tempfile
from collections.abc import Iterable, Iterator
from itertools import accumulate

from mpiseq.errors import InputError
from mpiseq.tools.blast.query import Gap, Query

LETTERS = string.ascii_letters.encode() + b"*-"
LONGEST_LINE = 16 << 20
# BLAST counts in 31 bits, and holds both strands of a query.
LONGEST_QUERY, LONGEST_SUBJECT = 10**9, 2 * 10**9

_BYTES_IN_MEMORY = 64 << 20
_FASTQ_BLOCK_BYTES = 1 << 18
_NOT_LETTERS = (string.whitespace + string.digits).encode()
# BLAST would skip these as well, but they mean that a title is glued to a sequence, or that the file is damaged.
_SIGNS_OF_LOSS = b">\0"
_STRAYS = bytes(range(256)).translate(None, LETTERS + _SIGNS_OF_LOSS)
_TITLE = re.compile(rb"\n>(?!\?(?!_))")
_COMMENT = re.compile(rb"^[^\S\n]*[#!].*|;.*", re.MULTILINE)
_GAP = re.compile(rb"^[^\S\n]*(>\?(?!_).*)", re.MULTILINE)
_MORE_THAN_SEQUENCE = re.compile(rb"\s*[>@#!]|.*;")
# Numbered lines are GenBank's and EMBL's. BLAST takes other lines with digits for accessions to fetch.
_BARE_SEQUENCE = re.compile(rb"(\d+\s)?[A-Za-z*\s-]+(\s\d+)?")
_BYTES_OF_A_GLANCE = 80


def is_bare_sequence(text: bytes) -> bool:
    """BLAST needs no title before the first sequence."""
    return bool(_BARE_SEQUENCE.fullmatch(text[:_BYTES_OF_A_GLANCE].partition(b"\n")[0].rstrip()))


def check_unfinished_line(name: str, text: bytes) -> None:
    if _MORE_THAN_SEQUENCE.match(text, text.rfind(b"\n") + 1):
        raise InputError(
            f"{name} has a title or comment of over {LONGEST_LINE >> 20} MiB. Check that its lines are apart."
        )


def fasta(name: str, texts: Iterable[bytes], is_database: bool) -> Iterator[list[Query]]:
    """In a database, a hyphen keeps its place in the sequence."""
    skipped, longest = (
        (_NOT_LETTERS, LONGEST_SUBJECT) if is_database else (_NOT_LETTERS + b"-", LONGEST_QUERY)
    )
    # So that a record is known to be within the limit before it fills the memory.
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as unfinished:

        def finish(text: bytes) -> list[Query]:
            unfinished.seek(0)
            untitled, *records = _TITLE.split(unfinished.read() + text)
            unfinished.seek(0)
            unfinished.truncate()
            return [_record(record, skipped) for record in [*filter(None, [untitled]), *records]]

        # A line's newline goes to the start of the next, where it marks a title.
        newline = b"\n"
        for text in texts:
            text, newline = newline + text.removesuffix(b"\n"), b"\n" if text.endswith(b"\n") else b""
            cut = _last_title(text)
            if cut >= 0 and (block := finish(text[:cut])):
                yield block
            unfinished.write(text[max(0, cut) :])
            if unfinished.tell() > longest:
                raise InputError(f"{name} has a sequence of over {longest / 10**9:g} GB. Cut it into parts.")
        yield finish(b"")


def _last_title(text: bytes) -> int:
    place = len(text)
    while (place := text.rfind(b"\n>", 0, place)) >= 0 and not _TITLE.match(text, place):
        pass
    return place


def _record(record: bytes, skipped: bytes) -> Query:
    title, _, lines = record.partition(b"\n")
    letters = lines.translate(None, skipped)
    if letters.isalpha() or not letters.translate(None, LETTERS):
        return Query(title.rstrip(), letters)
    parts = _GAP.split(_COMMENT.sub(b"", lines))
    pieces = [piece.translate(None, skipped) for piece in parts[::2]]
    stray = b"".join(pieces).translate(None, LETTERS)[:1]
    pieces = [piece.translate(None, _STRAYS) for piece in pieces]
    gaps = tuple(map(Gap, accumulate(map(len, pieces)), parts[1::2]))
    return Query(title.rstrip(), b"".join(pieces), gaps=gaps, stray=stray)


def fastq(name: str, texts: Iterable[bytes]) -> Iterator[list[Query]]:
    lines = _lines(name, texts)
    block: list[Query] = []
    size = 0
    for number, title in enumerate(filter(None, lines), 1):  # Blank lines count only inside a record.
        letters, plus, qualities = next(lines, b""), next(lines, b""), next(lines, b"")
        if title[:1] != b"@" or plus[:1] != b"+" or len(letters) != len(qualities):
            raise InputError(
                f"{name}: record {number:,} is not FASTQ's four lines: @name, the bases, +, and as many "
                "qualities. The file may be cut short, or its lines wrapped."
            )
        if size > _FASTQ_BLOCK_BYTES:
            yield block
            block, size = [], 0
        block.append(Query(title[1:], letters, qualities))
        size += len(title) + 2 * len(letters)
    yield block


def _lines(name: str, texts: Iterable[bytes]) -> Iterator[bytes]:
    for text in texts:
        *lines, unfinished = text.split(b"\n")
        if unfinished:
            raise InputError(f"{name} has a line of over {LONGEST_LINE >> 20} MiB. Give such reads as FASTA.")
        yield from map(bytes.rstrip, lines)

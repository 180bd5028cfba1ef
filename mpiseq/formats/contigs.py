"""Contigs, and stretches of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mpiseq.errors import InputError


class Contig(NamedTuple):
    name: str
    length: int
    md5: str = ""
    """The checksum that SAM calls M5."""


class AltContig(Contig):
    """Another haplotype of a stretch of the primary assembly."""

    __slots__ = ()


class Interval(NamedTuple):
    """A 0-based, half-open stretch of the contig with this number in the reference's order."""

    contig: int
    start: int
    end: int


def alt_names(alt_file: bytes) -> set[bytes]:
    """As bwa reads a `.alt` file: each line's first field, if something ends it."""
    return set(re.findall(rb"^([^@\t\r\n][^\t\r\n]*)[\t\r\n]", alt_file, re.MULTILINE))


def with_alts(contigs: Sequence[Contig], alt_file: bytes) -> list[Contig]:
    names = alt_names(alt_file)
    return [AltContig(*contig) if contig.name.encode() in names else contig for contig in contigs]


def other_spelling(name: str, contigs: Sequence[Contig]) -> str | None:
    """The reference's name for a contig that another naming convention calls `name`."""
    bare = _bare(name)
    return next((contig.name for contig in contigs if _bare(contig.name) == bare), None)


def unknown_contig(name: str, where: str, contigs: Sequence[Contig]) -> InputError:
    """The error for a contig that the reference lacks. `where` is a file, or a place in one."""
    spelling = other_spelling(name, contigs)
    if spelling is not None:
        return InputError(
            f"{where} names the contig {name!r}, but the reference calls it {spelling!r}. "
            "Rename the file's contigs, or use a file made for this reference."
        )
    examples = ", ".join(repr(contig.name) for contig in contigs[:3]) + (", ..." if len(contigs) > 3 else "")
    return InputError(
        f"{where} names the contig {name!r}, which is not among the reference's ({examples}). "
        "Use a file made for this reference."
    )


def check_same_contig(stated: Contig, known: Contig, where: str) -> None:
    """A file states the one, and the reference has the other under the same name."""
    if stated.length != known.length:
        difference = f"{stated.length:,} bases, but {known.length:,}"
    elif stated.md5 and known.md5 and stated.md5 != known.md5:
        difference = f"the checksum (M5) {stated.md5}, but {known.md5}"
    else:
        return
    raise InputError(
        f"in {where} the contig {stated.name!r} has {difference} in the reference. "
        "Give the reference that the reads were aligned to."
    )


def _bare(name: str) -> str:
    bare = name.casefold().removeprefix("chr")
    return "m" if bare == "mt" else bare

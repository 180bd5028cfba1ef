"""VCF text for one sample: its header and lines, read and written, and the normal form of a variant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.fasta.reference import Reference

ANY_OTHER_ALLELE = (b"<NON_REF>", b"<*>")

_DECLARATION = re.compile(r"##(INFO|FORMAT|FILTER|ALT)=<ID=([^,>]+)|##GVCFBlock[^=]*")
_END = re.compile(rb"(?:^|(?<=;))END=(\d+)")
_BASES = re.compile(rb"[A-Za-z]+")
_ONLY_ACGTN = bytes(base if base in b"ACGT" else ord("N") for base in bytes(range(256)).upper())
_PASS = '##FILTER=<ID=PASS,Description="All filters passed">'


class Field(NamedTuple):
    """The declaration of an INFO or FORMAT key."""

    column: str
    key: str
    number: str
    type: str
    description: str

    @property
    def line(self) -> str:
        return '##{}=<ID={},Number={},Type={},Description="{}">'.format(*self)


_RESERVED = {
    ("FORMAT", "GT"): Field("FORMAT", "GT", "1", "String", "Genotype"),
    ("INFO", "END"): Field("INFO", "END", "1", "Integer", "Last position"),
}


class Variant(NamedTuple):
    contig: int
    start: int
    """0-based."""
    alleles: tuple[bytes, ...]
    """REF, then each ALT."""
    details: tuple[bytes, ...]
    """The columns from QUAL on."""
    identifier: bytes = b"."

    @property
    def end(self) -> int:
        stated = _END.search(self.details[2])
        return int(stated[1]) if stated else self.start + len(self.alleles[0])

    def ending_at(self, end: int) -> Variant:
        """For a line that states its END."""
        quality, filters, info, *sample = self.details
        return self._replace(details=(quality, filters, _END.sub(b"END=%d" % end, info), *sample))

    @property
    def is_block(self) -> bool:
        """Whether it is a gVCF's stretch without a variant."""
        return len(self.alleles) == 2 and self.alleles[1] in ANY_OTHER_ALLELE

    @property
    def called_alleles(self) -> tuple[bytes, ...]:
        """REF, and the ALT alleles that are bases and that the genotype, if there is one, holds."""
        ref, *alts = self.alleles
        keys, values = self.details[3:]
        genotype = values.partition(b":")[0] if keys.partition(b":")[0] == b"GT" else b""
        if called := set(map(int, re.findall(rb"\d+", genotype))):
            alts = [alt for number, alt in enumerate(alts, 1) if number in called]
        return ref, *filter(_BASES.fullmatch, alts)

    @property
    def site(self) -> tuple[int, int, bytes, frozenset[bytes]]:
        return self.contig, self.start, self.alleles[0], frozenset(self.alleles[1:])

    @property
    def quality(self) -> float:
        return 0.0 if self.details[0] == b"." else float(self.details[0])

    @property
    def is_indel(self) -> bool:
        return len(set(map(len, self.alleles))) > 1

    def line(self, contigs: Sequence[Contig]) -> bytes:
        ref, *alts = self.alleles
        place = b"%s\t%d" % (contigs[self.contig].name.encode(), self.start + 1)
        return b"\t".join([place, self.identifier, ref, b",".join(alts), *self.details]) + b"\n"


def header(
    source: str,
    contigs: Sequence[Contig],
    fields: Iterable[Field],
    sample: str,
    declarations: Iterable[str] = (),
) -> bytes:
    """`declarations` are further header lines, in any order. Each key is declared once."""
    declared: dict[str, str] = {}
    for line in [_PASS, *(field.line for field in fields), *sorted(set(declarations))]:
        declared.setdefault(_subject(line), line)
    passed, *others = declared.values()
    lines = [
        "##fileformat=VCFv4.2",
        passed,
        f"##source={source}",
        *(f"##contig=<ID={c.name},length={c.length}{c.md5 and f',md5={c.md5}'}>" for c in contigs),
        *others,
        f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{sample}\n",
    ]
    return "\n".join(lines).encode()


def declarations_in(text: bytes) -> list[str]:
    """The header lines that give the data lines their meaning: no dates, paths or command lines."""
    lines = (line.decode(errors="replace") for line in text.splitlines() if line.startswith(b"##"))
    return list(filter(_DECLARATION.match, lines))


def missing_declarations(declarations: Iterable[str], variants: Iterable[Variant]) -> list[str]:
    """Header lines for the keys and filters that the variants use undeclared, in the loosest terms."""
    entries = {("FORMAT", b"GT", True)}
    for _, filters, info, keys, _ in (variant.details for variant in variants):
        entries.update(("FILTER", name, False) for name in filters.split(b";"))
        entries.update(("INFO", entry.partition(b"=")[0], b"=" in entry) for entry in info.split(b";"))
        entries.update(("FORMAT", key, True) for key in keys.split(b":"))
    known = {*map(_subject, [_PASS, *declarations])}
    lines = (
        _loose_declaration(column, key.decode(errors="replace"), has_value)
        for column, key, has_value in sorted(entries)
        if key not in (b"", b".")
    )
    return [line for line in lines if _subject(line) not in known]


def _loose_declaration(column: str, key: str, has_value: bool) -> str:
    description = "Not declared by the caller"
    if column == "FILTER":
        return f'##FILTER=<ID={key},Description="{description}">'
    number, kind = (".", "String") if has_value else ("0", "Flag")
    return _RESERVED.get((column, key), Field(column, key, number, kind, description)).line


def _subject(declaration: str) -> str:
    match = _DECLARATION.match(declaration)
    return match[0] if match else declaration


def parse(text: bytes, contigs: Sequence[Contig]) -> tuple[list[str], list[Variant]]:
    """The declarations and lines of a VCF of one sample, or of none, which gets an unknown genotype.

    Bases become A, C, G, T and N, as VCF demands. Raises ValueError with the cause if it is malformed.
    """
    if not text.startswith(b"##fileformat=VCF"):
        raise ValueError(
            f"the VCF starts with {text[:20]!r}, not ##fileformat" if text else "the VCF is empty"
        )
    if not text.endswith(b"\n"):
        raise ValueError("the VCF is truncated: its last line has no end")
    rows = [line.split(b"\t") for line in text.splitlines() if line and not line.startswith(b"##")]
    if not rows or rows[0][0] != b"#CHROM":
        raise ValueError("the VCF is truncated, or lacks its #CHROM line")
    width = len(rows[0])
    if width not in (8, 10):
        raise ValueError(f"the VCF has {width} columns, not the 10 of one sample")
    numbers = {contig.name.encode(): number for number, contig in enumerate(contigs)}
    variants = []
    for row in rows[1:]:
        if len(row) != width or not row[1].isdigit() or not _BASES.fullmatch(row[3]):
            start = b" ".join(row[:5]).decode(errors="replace")[:80]
            raise ValueError(f"the VCF has a truncated or malformed line, which starts {start!r}")
        name, position, identifier, ref, alts, *details = row if width == 10 else [*row, b"GT", b"."]
        if name not in numbers:
            raise ValueError(
                f"the VCF names a contig that the reference lacks, {name.decode(errors='replace')}"
            )
        alleles = (a.translate(_ONLY_ACGTN) if _BASES.fullmatch(a) else a for a in (ref, *alts.split(b",")))
        variants.append(Variant(numbers[name], int(position) - 1, tuple(alleles), tuple(details), identifier))
    return declarations_in(text), variants


def normalise(variant: Variant, reference: Reference, max_shift: int) -> Variant:
    """The shortest, leftmost spelling (Tan et al. 2015) that starts at most `max_shift` bases earlier."""
    start, alleles = variant.start, variant.alleles
    leftmost = max(0, start - max_shift)
    before = b""
    while len({allele[-1] for allele in alleles}) == 1:
        if min(map(len, alleles)) == 1:
            if start == leftmost:
                break
            before = before or reference.fetch(Interval(variant.contig, leftmost, start))
            start -= 1
            base = before[start - leftmost : start - leftmost + 1]
            alleles = tuple(base + allele for allele in alleles)
        alleles = tuple(allele[:-1] for allele in alleles)
    while min(map(len, alleles)) > 1 and len({allele[0] for allele in alleles}) == 1:
        start, alleles = start + 1, tuple(allele[1:] for allele in alleles)
    return variant._replace(start=start, alleles=alleles)

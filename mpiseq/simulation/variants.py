"""The SNPs and indels of a simulated person, and the haplotypes that they make."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import pysam
from numpy.random import Generator

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Contig
from mpiseq.simulation.genome import Stretch, find_tandem_repeats, random_bases

_GENOTYPES: Final = ((0, 1), (1, 0), (1, 1))
# The transition is listed four times, for the human ratio of two to each transversion.
_SUBSTITUTIONS: Final = {"A": "GGGGCT", "C": "TTTTAG", "G": "AAAACT", "T": "CCCCAG"}
_MAX_INDEL: Final = 20


class Variant(NamedTuple):
    contig: str
    start: int
    """0-based."""
    alleles: tuple[str, ...]
    """The reference's first."""
    genotype: tuple[int, ...]
    """The allele on each haplotype."""

    @property
    def end(self) -> int:
        return self.start + len(self.alleles[0])

    @property
    def is_snp(self) -> bool:
        return all(len(allele) == 1 for allele in self.alleles)


def random_variants(
    rng: Generator, stretch: Stretch, snp_rate: float = 1e-3, indel_rate: float = 2e-4
) -> list[Variant]:
    """Left-aligned variants at these rates per base. About half the indels lie in tandem repeats."""
    text = stretch.bases.decode()
    changes = [
        (at, text[at], _SUBSTITUTIONS[text[at]][rng.integers(6)])
        for at in rng.integers(len(text), size=round(snp_rate * len(text))).tolist()
        if text[at] in _SUBSTITUTIONS
    ]
    repeats = find_tandem_repeats(stretch.bases)
    for _ in range(round(indel_rate * len(text))):
        is_insertion = rng.random() < 0.5
        if len(repeats.starts) and rng.random() < 0.5:
            chosen = rng.integers(len(repeats.starts))
            at = int(repeats.starts[chosen])
            piece = text[at : at + repeats.periods[chosen]]
        else:
            at, length = int(rng.integers(len(text))), min(rng.geometric(0.35), _MAX_INDEL)
            piece = random_bases(rng, length).tobytes().decode() if is_insertion else text[at : at + length]
        at, piece = left_aligned(text, at, piece)
        if at:
            short, long = text[at - 1], text[at - 1] + piece
            changes.append((at - 1, short, long) if is_insertion else (at - 1, long, short))
    return without_overlaps(
        Variant(stretch.contig, stretch.start + at, (ref, alt), _GENOTYPES[rng.integers(3)])
        for at, ref, alt in changes
    )


def left_aligned(text: str, at: int, piece: str) -> tuple[int, str]:
    """The leftmost way to write the insertion, or the deletion, of `piece` at this place in `text`."""
    while at and text[at - 1] == piece[-1]:
        at, piece = at - 1, piece[-1] + piece[:-1]
    return at, piece


def passes(record: pysam.VariantRecord) -> bool:
    return set(record.filter.keys()) <= {"PASS"}


def genotyped_records(path: Path) -> Iterator[tuple[Variant, float]]:
    """Each unfiltered record at which the first sample differs from the reference, with its QUAL or 0.

    A haploid genotype counts as homozygous, and a missing allele as the reference's.
    """
    with pysam.VariantFile(str(path)) as vcf:
        if not vcf.header.samples:
            raise InputError(f"{path} has no sample column; use a VCF with genotypes")
        for record in vcf:
            numbers = [number or 0 for number in record.samples[0].allele_indices or ()]
            if any(numbers) and passes(record):
                alleles = tuple(allele.upper() for allele in record.alleles or ())
                yield (
                    Variant(record.chrom, record.start, alleles, (numbers[0], numbers[-1])),
                    record.qual or 0,
                )


def haplotypes(stretch: Stretch, variants: Sequence[Variant]) -> list[bytes]:
    """Each copy of a stretch, given sorted variants that do not overlap. Those outside it are ignored."""
    copies = [bytearray() for _ in range(len(variants[0].genotype) if variants else 2)]
    done = 0
    for variant in variants:
        if variant.contig == stretch.contig and stretch.start <= variant.start < stretch.end:
            for copy, number in zip(copies, variant.genotype, strict=True):
                copy += stretch.bases[done : variant.start - stretch.start] + variant.alleles[number].encode()
            done = variant.end - stretch.start
    return [bytes(copy) + stretch.bases[done:] for copy in copies]


def write_vcf(path: Path, contigs: Sequence[Contig], variants: Iterable[Variant], sample: str | None) -> None:
    """A compressed VCF and its CSI index: with phased genotypes, or only the sites if there is no sample."""
    lines = ["##fileformat=VCFv4.2"]
    lines += [f"##contig=<ID={contig.name},length={contig.length}>" for contig in contigs]
    lines += [
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO" + (f"\tFORMAT\t{sample}" if sample else ""),
    ]
    for contig, start, (ref, *alts), genotype in variants:
        site = f"{contig}\t{start + 1}\t.\t{ref}\t{','.join(alts)}\t.\tPASS\t."
        lines.append(f"{site}\tGT\t{'|'.join(map(str, genotype))}" if sample else site)
    path.write_bytes(bgzf.compress("\n".join([*lines, ""]).encode()) + bgzf.EOF)
    pysam.tabix_index(str(path), preset="vcf", force=True, csi=True)


def without_overlaps(variants: Iterable[Variant]) -> list[Variant]:
    kept: list[Variant] = []
    for variant in sorted(variants):
        if not kept or variant.start >= kept[-1].end:
            kept.append(variant)
    return kept

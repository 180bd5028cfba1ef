"""Alleles in one spelling, to compare calls that are not diploid genotypes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import ne
from pathlib import Path
from typing import Final, NamedTuple

import pysam

from benchmarks.scoring import membership, read_bed
from benchmarks.truth_sets import TruthSet
from mpiseq.simulation.sample import MIN_QUAL
from mpiseq.simulation.variants import left_aligned, passes

KINDS: Final = "SNP", "indel"


class Allele(NamedTuple):
    """A single SNP, or a left-aligned indel without the base before it."""

    contig: str
    start: int
    removed: str
    added: str

    @property
    def kind(self) -> str:
        return "SNP" if len(self.removed) == len(self.added) else "indel"


Amounts = dict[Allele, float]
Measure = Callable[[pysam.VariantRecord], Sequence[float]]
"""How much there is of each ALT. One with 0 was not called."""


def passing_records(vcf: Path) -> Iterator[pysam.VariantRecord]:
    with pysam.VariantFile(str(vcf)) as records:
        yield from filter(passes, records)


def copies(record: pysam.VariantRecord) -> list[int]:
    """A doubtful call has none. A truth has no QUAL."""
    genotype = record.samples[0]["GT"] if record.qual is None or record.qual >= MIN_QUAL else ()
    return [genotype.count(number) for number, _ in enumerate(record.alts or (), 1)]


def amounts_in(vcf: Path, sample: TruthSet, measure: Measure = copies) -> Amounts:
    """The passing alleles in the confident regions. One that is part of several ALTs gets their sum."""
    confident = {contig: membership(parts) for contig, parts in read_bed(sample.confident).items()}
    amounts: Amounts = defaultdict(float)
    for record in passing_records(vcf):
        if record.chrom in confident:
            for number, amount in enumerate(measure(record), 1):
                for allele in normalised(sample.reference, record, number):
                    if amount and confident[allele.contig](allele.start):
                        amounts[allele] += amount
    return dict(amounts)


def of_kind(kind: str, alleles: Iterable[Allele]) -> set[Allele]:
    return {allele for allele in alleles if allele.kind == kind}


def normalised(reference: Path, record: pysam.VariantRecord, number: int) -> Iterator[Allele]:
    """The changes that one allele makes. freebayes joins an indel with the SNPs near it."""
    alleles = record.alleles or ()
    ref, alt = alleles[0].upper(), alleles[number].upper()
    if not alt.isalpha():
        return
    shared = min(len(ref), len(alt))

    def ungapped(bases: str, cut: int) -> str:
        return bases[:cut] + bases[len(bases) - shared + cut :]

    # The gap goes where it leaves the fewest mismatches.
    cut = min(range(shared + 1), key=lambda cut: sum(map(ne, ungapped(ref, cut), ungapped(alt, cut))))
    lost, gained = (bases[cut : cut + len(bases) - shared] for bases in (ref, alt))
    for at, (old, new) in enumerate(zip(ungapped(ref, cut), ungapped(alt, cut), strict=True)):
        if old != new:
            yield Allele(record.chrom, record.start + at + (len(lost) if at >= cut else 0), old, new)
    if lost or gained:
        start, piece = left_aligned(_text(reference, record.chrom), record.start + cut, lost or gained)
        yield Allele(record.chrom, start, piece if lost else "", piece if gained else "")


@lru_cache(maxsize=1)
def _text(reference: Path, contig: str) -> str:
    with pysam.FastaFile(str(reference)) as fasta:
        return fasta.fetch(contig).upper()

"""A real person's variants, to plant in simulated reads."""

from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.variants import Variant, genotyped_records, without_overlaps


def read_variants(path: Path, stretch: Stretch) -> list[Variant]:
    """The first sample's diploid SNPs and indels within a stretch. Of those that overlap, the first stays."""
    variants = []
    for variant, _ in genotyped_records(path):
        if (
            variant.contig != stretch.contig
            or not stretch.start <= variant.start < variant.end <= stretch.end
        ):
            continue
        bases = stretch.bases[variant.start - stretch.start : variant.end - stretch.start].decode()
        if bases != variant.alleles[0]:
            raise InputError(
                f"{path} has {variant.alleles[0]} at {variant.contig}:{variant.start + 1}, where the "
                f"reference has {bases}; use variants that were called on this reference"
            )
        if all(variant.alleles[number].isalpha() for number in variant.genotype):
            variants.append(variant)
    return without_overlaps(variants)

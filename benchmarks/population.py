"""Simulated people who share variants, and the gVCFs that a caller might make of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

import numpy as np
import pysam
from numpy.random import Generator

from mpiseq.arrays import I32
from mpiseq.formats import bgzf, vcf
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.variants import Variant, random_variants, without_overlaps
from mpiseq.tools.callers.haplotype import blocks, sites

_SNP_DIVERSITY, _INDEL_DIVERSITY = 1e-3, 2e-4
_DRAWS: Final = 4
_FRAGMENT_BASES: Final = 150
# What a read adds to the cost of one and of two copies of an allele that it lacks, in tenths of a Phred unit.
_ONE_COPY, _BOTH_COPIES, _ERROR_RATE = 30, 350, 0.002


def unrelated_people(rng: Generator, stretch: Stretch, count: int) -> Iterator[list[Variant]]:
    """As in a population of constant size, k copies of an allele are a k-th as common as one. Sites are unlinked."""
    weights = 1 / np.arange(1, 2 * count)
    share = weights.sum() / _DRAWS  # One draw has no overlapping variants, but a population has.
    draws = (
        random_variants(rng, stretch, share * _SNP_DIVERSITY, share * _INDEL_DIVERSITY) for _ in range(_DRAWS)
    )
    known = sorted({variant[:3] for draw in draws for variant in draw})
    copies = 1 + rng.choice(len(weights), len(known), p=weights / weights.sum())
    has = np.array([rng.permutation(2 * count) < own for own in copies]).reshape(len(known), count, 2)
    for person in has.swapaxes(0, 1).astype(int):
        carried = np.flatnonzero(person.any(axis=1))
        yield without_overlaps(Variant(*known[site], tuple(person[site].tolist())) for site in carried)


def child_of(father: Sequence[Variant], mother: Sequence[Variant]) -> list[Variant]:
    """It has the first haplotype of each, but for a variant that would overlap another."""
    given = [{variant[:3] for variant in parent if variant.genotype[0]} for parent in (father, mother)]
    return without_overlaps(
        Variant(*site, tuple(int(site in own) for own in given)) for site in set.union(*given)
    )


def write_gvcf(
    rng: Generator, path: Path, reference: Reference, variants: Sequence[Variant], depth: float
) -> None:
    """Of a reference of one contig, indexed. The depths are drawn, and the haplotype caller's code cuts the blocks."""
    (contig,) = reference.contigs
    confidence = _confidence(rng, contig.length, depth)
    is_block = np.ones(contig.length, np.bool_)
    for variant in variants:
        is_block[variant.start : variant.end] = False
    cut = blocks.reference_blocks(reference, Interval(0, 0, contig.length), confidence, is_block, 2)
    offsets = cut.offsets[np.searchsorted(cut.spans.starts, [variant.start for variant in variants])]
    parts: list[bytes] = []
    done = 0
    for variant, offset in zip(variants, offsets, strict=True):
        parts += cut.data[done:offset], _line(rng, variant, max(1, int(confidence[variant.start, 0])))
        done = offset
    fields = *sites.FIELDS, *blocks.FIELDS
    header = vcf.header("simulation", [contig], fields, path.name.partition(".")[0], blocks.DECLARATIONS)
    path.write_bytes(bgzf.compress(b"".join([header, *parts, cut.data[done:]])) + bgzf.EOF)
    pysam.tabix_index(str(path), preset="vcf", force=True)


def _confidence(rng: Generator, length: int, depth: float) -> I32:
    starts = rng.integers(length + _FRAGMENT_BASES, size=round(depth * (length / _FRAGMENT_BASES + 1)))
    begun = np.cumsum(np.bincount(starts, minlength=length + _FRAGMENT_BASES))
    depths = begun[_FRAGMENT_BASES:] - begun[:-_FRAGMENT_BASES]
    wrong = np.bincount(rng.integers(length, size=round(length * depth * _ERROR_RATE)), minlength=length)
    # Most wrong bases have a low quality.
    return np.stack([depths, 100 * wrong, _ONE_COPY * depths, _BOTH_COPIES * depths], axis=1, dtype=np.int32)


def _line(rng: Generator, variant: Variant, depth: int) -> bytes:
    alt = int(rng.binomial(depth, sum(variant.genotype) / 2))
    ref, wrong, half = depth - alt, _BOTH_COPIES // 10, _ONE_COPY // 10
    costs = [
        wrong * alt,
        half * depth,
        wrong * ref,
        half * ref + wrong * alt,
        wrong * ref + half * alt,
        wrong * depth,
    ]
    costs = [cost - min(costs) for cost in costs]
    genotype = ("0/0", "0/1", "1/1")[costs.index(0)]
    sample = f"{genotype}:{ref},{alt},0:{depth}:{min(99, sorted(costs)[1])}:{','.join(map(str, costs))}"
    columns = variant.contig, variant.start + 1, ".", variant.alleles[0], f"{variant.alleles[1]},<NON_REF>"
    return (
        "\t".join(map(str, [*columns, max(0, costs[0] - 30), ".", ".", "GT:AD:DP:GQ:PL", sample])).encode()
        + b"\n"
    )

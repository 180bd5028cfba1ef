"""The person's variants: NA12878's on the real stretches, and random ones everywhere else."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
import pysam
from numpy.random import Generator

from benchmarks.human.genome import Genome, Tile
from benchmarks.human.layout import plan
from benchmarks.human.making import drafted, seeded
from benchmarks.real_variants import read_variants
from mpiseq.arrays import I64, U64, Bool
from mpiseq.formats.contigs import Contig
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.variants import Variant, haplotypes, write_vcf

WORD: Final = 8
_PLANTED_RATE: Final = 1.3e-3
_INDEL_SHARE: Final = 0.13
_MARGIN: Final = 400
"""Depth falls off within one insert of a stretch's ends."""
_FIRST_LETTERS: Final = np.array([(1 << 8 * count) - 1 for count in range(WORD + 1)], np.uint64)
# The transition is listed four times, for the human ratio of two to each transversion.
_SUBSTITUTIONS: Final = np.zeros((256, 6), np.uint64)
_SUBSTITUTIONS[list(b"ACGT")] = np.frombuffer(b"GGGGCTTTTTAGAAAACTCCCCAG", np.uint8).reshape(4, 6)


class Sites(NamedTuple):
    """An allele is a word of up to eight letters, filled up with zero bytes."""

    starts: I64
    """Within the tile."""
    refs: U64
    alts: U64

    @property
    def is_snp(self) -> Bool:
        return (self.refs | self.alts) < 256

    def take(self, chosen: Bool | I64) -> "Sites":
        return Sites(self.starts[chosen], self.refs[chosen], self.alts[chosen])


def random_sites(rng: Generator, text: bytes, rate: float, least_gap: int) -> Sites:
    expected = len(text) * rate
    gaps = rng.exponential(1 / rate - least_gap + 0.5, round(expected + 5 * expected**0.5) + 1)
    starts = np.cumsum(gaps.astype(np.int64) + least_gap)
    starts = starts[: np.searchsorted(starts, len(text) - WORD)]
    words = np.ndarray(len(text) - WORD + 1, "<u8", text, strides=1)[starts]
    refs = words & _FIRST_LETTERS[1]
    alts = _SUBSTITUTIONS[refs.astype(np.intp), rng.integers(6, size=len(starts))]

    # An insertion doubles the bases that follow, as most real ones do.
    indels = np.flatnonzero(rng.random(len(starts)) < _INDEL_SHARE)
    longer = words[indels] & _FIRST_LETTERS[np.minimum(1 + rng.geometric(0.45, len(indels)), WORD)]
    is_insertion = rng.random(len(indels)) < 0.5
    alts[indels] = np.where(is_insertion, longer, refs[indels])
    refs[indels] = np.where(is_insertion, refs[indels], longer)
    return Sites(starts, refs, alts)


def planted_sites(genome: Genome, na12878: Path, tile: Tile, text: bytes) -> Sites:
    """Without the few real variants whose alleles are longer than a word."""
    if tile.source is None:
        return random_sites(seeded("variants", tile.number), text, _PLANTED_RATE, WORD + 1)
    rows = [
        (variant.start - tile.start, variant.alleles[0], variant.alleles[max(variant.genotype)])
        for variant in real_variants(genome, na12878, tile)
        if max(map(len, variant.alleles)) <= WORD
    ]
    table = np.array(rows, [("start", np.int64), ("ref", "S8"), ("alt", "S8")])
    return Sites(table["start"], table["ref"].view("<u8"), table["alt"].view("<u8"))


def tile_haplotypes(genome: Genome, na12878: Path, tile: Tile) -> list[bytes]:
    text = genome.fetch(tile.contig, tile.start, tile.end)
    if tile.source is not None:
        return haplotypes(Stretch(tile.contig, tile.start, text), real_variants(genome, na12878, tile))
    sites = planted_sites(genome, na12878, tile, text)
    # A bit for each haplotype.
    carriers = seeded("genotypes", tile.number).choice([1, 2, 3], len(sites.starts), p=[0.3, 0.3, 0.4])
    return [_with_sites(text, sites.take(carriers & bit > 0)) for bit in (1, 2)]


@cache
def real_variants(genome: Genome, na12878: Path, tile: Tile) -> list[Variant]:
    assert tile.source is not None
    original = Stretch("20", tile.source, genome.fetch(tile.contig, tile.start, tile.end))
    # Parsing the whole chromosome for each stretch would take most of a small genome's time.
    with pysam.TabixFile(str(na12878)) as vcf, tempfile.NamedTemporaryFile("w", suffix=".vcf") as excerpt:
        records = vcf.fetch(original.contig, original.start, original.end)
        print(*vcf.header, *records, sep="\n", file=excerpt, flush=True)
        variants = read_variants(Path(excerpt.name), original)
    return [
        variant._replace(contig=tile.contig, start=variant.start - tile.source + tile.start)
        for variant in variants
    ]


def write_truth(genome: Genome, na12878: Path) -> None:
    """No stretch is the source of a duplication or an ALT contig, so each is confident as a whole."""
    contigs = [Contig(contig.name, contig.length) for contig in plan(genome.bases)]
    stretches = genome.stretches()
    genome.confident.write_text(
        "".join(f"{tile.contig}\t{tile.start + _MARGIN}\t{tile.end - _MARGIN}\n" for tile in stretches)
    )
    variants = [variant for tile in stretches for variant in real_variants(genome, na12878, tile)]
    with drafted(genome.truth) as draft:
        write_vcf(draft, contigs, variants, "truth")
        Path(f"{draft}.csi").replace(f"{genome.truth}.csi")


def _with_sites(text: bytes, sites: Sites) -> bytes:
    bases, is_snp = np.frombuffer(text, np.uint8).copy(), sites.is_snp
    bases[sites.starts[is_snp]] = sites.alts[is_snp]
    pieces, done, view = [], 0, bases.data
    refs, alts = (words[~is_snp].view("S8").tolist() for words in (sites.refs, sites.alts))
    for start, ref, alt in zip(sites.starts[~is_snp].tolist(), refs, alts, strict=True):
        pieces += [view[done:start], alt]
        done = start + len(ref)
    return b"".join([*pieces, view[done:]])

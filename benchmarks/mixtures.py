"""Samples of more than two haplotypes, simulated and real, and calling them with further options."""

import gzip
import inspect
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from benchmarks.pipes import Command
from benchmarks.stutter import stuttered
from benchmarks.truth_sets import TruthSet
from benchmarks.workload import copy_reference, file_checksum
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, simulate_once, write_sample
from mpiseq.simulation.variants import random_variants


class Mixture(NamedTuple):
    """Equal shares of haplotypes of a stretch of chromosome 20."""

    haplotypes: int
    most_copies: int
    """Each variant is on from one to this many of them."""
    depth: int
    start: int
    length: int
    snp_rate: float
    indel_rate: float
    seed: int


def calls_with(sample: TruthSet, caller: str, options: Command = ()) -> Path:
    """Ours are made afresh. A peer's are kept for as long as its options stay the same."""
    receipt, text = sample.folder / f"{caller}.options", f"{list(options)}\n"
    again = caller == "haplotype" or not receipt.exists() or receipt.read_text() != text
    receipt.unlink(missing_ok=True)
    vcf = sample.calls(caller, again, options)
    receipt.write_text(text)
    return vcf


def simulated_mixture(name: str, recipe: Mixture, data: Path, work: Path) -> TruthSet:
    """With stutter, and without duplicates, so that the whole depth counts."""
    reference = copy_reference(data / "human-chr20" / "ref.fa.gz", work / "human-chr20")
    folder = work / name
    sample = SimulatedSample.in_folder(folder, reference)
    # A library's depth is that of two haplotypes.
    library = Library(depth=2 * recipe.depth / recipe.haplotypes, duplicate_share=0, copying=stuttered)

    def simulate() -> None:
        shutil.rmtree(folder)
        folder.mkdir()
        with pysam.FastaFile(str(reference)) as fasta:
            contig = fasta.references[0]
            bases = fasta.fetch(contig, recipe.start, recipe.start + recipe.length).upper().encode()
        stretch, rng = Stretch(contig, recipe.start, bases), np.random.default_rng(recipe.seed)
        variants = []
        for variant in random_variants(rng, stretch, recipe.snp_rate, recipe.indel_rate):
            carriers = rng.permutation(recipe.haplotypes) <= rng.integers(recipe.most_copies)
            variants.append(variant._replace(genotype=tuple(map(int, carriers))))
        write_sample(rng, sample, [stretch], variants, library)

    stutter = file_checksum(Path(inspect.getfile(stuttered)))
    simulate_once(sample, {**vars(library), **recipe._asdict(), "copying": stutter}, simulate)
    reads = _arguments([sample.reads_1, sample.reads_2])
    return TruthSet(folder, reference, sample.truth, sample.confident, reads)


def family_member(person: str, source: Path, work: Path) -> TruthSet:
    return _family_set(person, _mates(person, source), source, work)


def family_mixture(major: str, minor: str, share: float, source: Path, work: Path) -> TruthSet:
    """All pairs of one person, and enough of the other's to make this share."""
    name = f"{major}-{minor}-{share}"
    mixed = _mates(name, work)
    sample = _family_set(name, mixed, source, work)
    for path, *parts in zip(mixed, _mates(major, source), _mates(minor, source), strict=True):
        most, few = (gzip.decompress(part.read_bytes()) for part in parts)
        path.write_bytes(gzip.compress(mixed_reads(most, few, share), 1, mtime=0))
    return sample


def mixed_reads(major: bytes, minor: bytes, share: float) -> bytes:
    """The reads are shuffled already, so the first ones are a fair draw."""
    count = round(major.count(b"\n") // 4 * share / (1 - share))
    return major + b"".join(minor.splitlines(keepends=True)[: 4 * count])


def _family_set(name: str, mates: Sequence[Path], source: Path, work: Path) -> TruthSet:
    reference = copy_reference(source / "ref.fa", work)
    (work / name).mkdir(exist_ok=True)
    return TruthSet(
        work / name, reference, source / "truth.vcf.gz", source / "confident.bed", _arguments(mates)
    )


def _mates(name: str, folder: Path) -> list[Path]:
    return [folder / f"{name}_{mate}.fq.gz" for mate in (1, 2)]


def _arguments(mates: Sequence[Path]) -> Command:
    return ["-1", mates[0], "-2", mates[1], "--sample", "S"]

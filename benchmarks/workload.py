"""Workloads: a whole reference, with 30x of reads simulated from a part of it, or with a user's reads."""

import gzip
import hashlib
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
import pysam
from xopen import xopen

from benchmarks.real_variants import read_variants
from mpiseq.errors import InputError, UsageError
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.simulation.genome import Stretch, random_genome, write_fasta
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, simulate_once, write_sample
from mpiseq.simulation.variants import random_variants

STANDARD_SPAN: Final = 3_000_000
SYNTHETIC_LENGTH: Final = 4_000_000
"""Each file of its reads has over 30 MB, so that ranks share the reading."""
MIN_SPAN: Final = 10_000
_SEED: Final = 20
_LIBRARY: Final = Library(depth=30, read_length=150, duplicate_share=0.07, slippage=2e-4)


@dataclass(frozen=True)
class Sample:
    reference: Path
    reads_1: Path
    reads_2: Path
    known_sites: Path | None
    truth: Path | None
    confident: Path | None

    @property
    def reads(self) -> tuple[Path, Path]:
        return self.reads_1, self.reads_2

    @cached_property
    def pairs(self) -> int:
        with suppress(ValueError), pysam.FastxFile(str(self.reads_1), persist=False) as first_mates:
            if count := sum(1 for _ in first_mates):
                return count
        raise InputError(f"{self.reads_1} is not a whole FASTQ file with reads, plain or gzip")


@dataclass(frozen=True)
class Workload:
    description: str
    sample: Sample
    contigs: list[Contig]
    spans: list[Interval]
    """Where simulated reads come from."""


def own_workload(work: Path, sample: Sample) -> Workload:
    sample = replace(sample, reference=copy_reference(sample.reference, work))
    with pysam.FastaFile(str(sample.reference)) as fasta:
        contigs = list(map(Contig, fasta.references, fasta.lengths))
    return Workload(f"{sample.pairs:,} pairs of {sample.reads_1.name}", sample, contigs, [])


def build_workload(work: Path, source: Path, variants: Path | None, span_length: int) -> Workload:
    """Make in `work` whatever is not there yet. Without a VCF of `variants`, random ones are planted."""
    reference = copy_reference(source, work)
    with pysam.FastaFile(str(reference)) as fasta:
        contigs = list(map(Contig, fasta.references, fasta.lengths))
        spans = _choose_spans(fasta, span_length)
        stretches = [
            Stretch(
                contigs[number].name, start, fasta.fetch(contigs[number].name, start, end).upper().encode()
            )
            for number, start, end in spans
        ]
    sample = SimulatedSample.in_folder(work / f"span-{span_length}", reference)

    def simulate() -> None:
        rng = np.random.default_rng(_SEED)
        planted = [
            variant
            for stretch in stretches
            for variant in (read_variants(variants, stretch) if variants else random_variants(rng, stretch))
        ]
        if not planted:
            places = ", ".join(f"{part.contig}:{part.start + 1}-{part.end}" for part in stretches)
            raise InputError(f"{variants} has no variant in {places}; use another VCF")
        write_sample(rng, sample, stretches, planted, _LIBRARY)

    checksum = variants and file_checksum(variants)
    recipe = {"seed": _SEED, "spans": spans, "variants": checksum, **vars(_LIBRARY)}
    simulate_once(sample, recipe, simulate)
    return Workload(f"{span_length:,} bases at {_LIBRARY.depth:g}x", Sample(**vars(sample)), contigs, spans)


def synthetic_sample(work: Path, length: int) -> SimulatedSample:
    """30x of a whole random genome, whose index is small beside its reads, as a real one's is.

    The reads have the default level of `gzip`. A lower one would flatter every figure per input byte.
    """
    folder = work.absolute() / f"synthetic-{length}"
    sample = SimulatedSample.in_folder(folder / "inputs", folder / "reference" / "ref.fa")

    def simulate() -> None:
        rng = np.random.default_rng(_SEED)
        genome = write_random_reference(rng, sample.reference, length)
        planted = [variant for contig in genome for variant in random_variants(rng, contig)]
        write_sample(rng, sample, genome, planted, _LIBRARY)
        for path in (sample.reads_1, sample.reads_2):
            path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()), 6, mtime=0))

    simulate_once(sample, {"seed": _SEED, "length": length, **vars(_LIBRARY)}, simulate)
    return sample


def write_random_reference(rng: np.random.Generator, path: Path, length: int) -> list[Stretch]:
    genome = random_genome(rng, {"chr1": length})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_fasta(path, genome)
    pysam.faidx(str(path))
    return genome


def copy_reference(source: Path, work: Path) -> Path:
    """A plain, indexed copy, beside which the aligners can keep their indexes."""
    reference, receipt, checksum = work / "ref.fa", work / "source.sha256", file_checksum(source)
    if not receipt.exists():
        if reference.exists():
            raise UsageError(f"{work} already has a ref.fa; choose an empty folder for --work")
        work.mkdir(parents=True, exist_ok=True)
        receipt.write_text(checksum)
    if receipt.read_text() != checksum:
        raise UsageError(
            f"{work} holds the workload of another reference than {source}; choose another --work"
        )
    if not reference.exists():
        partial = work / "ref.fa.partial"
        with xopen(source, "rb") as fasta, partial.open("wb") as copy:
            shutil.copyfileobj(fasta, copy)
        partial.replace(reference)
    return reference


def _choose_spans(fasta: pysam.FastaFile, length: int) -> list[Interval]:
    """The longest runs of known bases, and of the last one that is needed, its middle."""
    runs = (
        Interval(number, *run.span())
        for number, name in enumerate(fasta.references)
        for run in re.finditer("[ACGTacgt]+", fasta.fetch(name))
        if run.end() - run.start() >= MIN_SPAN
    )
    spans, missing = [], length
    for contig, start, end in sorted(runs, key=lambda run: run.start - run.end):
        taken = min(end - start, max(missing, MIN_SPAN))
        start = (start + end - taken) // 2
        spans.append(Interval(contig, start, start + taken))
        if (missing := missing - taken) <= 0:
            return sorted(spans)
    raise UsageError(f"the reference has {length - missing} bases in long runs without N; lower --span")


def file_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()

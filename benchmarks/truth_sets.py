"""Samples whose variants are known, real and simulated. Each is aligned once, and called once by each caller."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
import pysam

from benchmarks import artefacts
from benchmarks.pipes import Command
from benchmarks.real_variants import read_variants
from benchmarks.stutter import stuttered
from benchmarks.workload import copy_reference, file_checksum
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, simulate_once, write_sample
from mpiseq.system.children import run_tool

DEFAULT_SPAN: Final = 2_000_000
MAX_SPAN: Final = 5_000_000
"""Up to this, no simulated stretch holds an N or meets another, NA12878's real sets or the standard workload."""

_MPISEQ: Final = (sys.executable, "-m", "mpiseq")
_ALIGNED: Final = "aligned"


class Real(NamedTuple):
    sheet: str | None = None
    is_amplicon: bool = False
    """A haploid virus, in which reads that start together are not duplicates."""
    reads: str = "reads"
    """What the names of its FASTQ files begin with."""


class Simulated(NamedTuple):
    depth: int
    start: int
    """On chromosome 20."""
    seed: int
    share_of_span: float = 1


class Messy(Simulated):
    """With the library artefacts of hg002-hard."""


SETS: Final[dict[str, Real | Simulated]] = {
    "na12878-wgs": Real(),
    "na12878-lanes": Real(sheet="lanes.tsv"),
    "na12878-small": Real(),
    "ceph-trio": Real(reads="mother"),
    "hg002-hard": Real(),
    "sarscov2-amplicon": Real(is_amplicon=True),
    "test-10x": Simulated(10, 36_000_000, seed=201),
    "test-30x": Simulated(30, 29_850_000, seed=204),
    "test-60x": Simulated(60, 43_000_000, seed=203, share_of_span=0.5),
    "test-messy": Messy(30, 57_500_000, seed=205, share_of_span=0.5),
    "tune-10x": Simulated(10, 17_000_000, seed=101),
    "tune-30x": Simulated(30, 3_000_000, seed=102),
    "tune-30x-b": Simulated(30, 52_000_000, seed=202),
    "tune-60x": Simulated(60, 14_000_000, seed=103, share_of_span=0.5),
    "tune-messy": Messy(30, 11_000_000, seed=104, share_of_span=0.5),
}
REPORTED: Final = [name for name in SETS if not name.startswith("tune-")]
"""Callers are tuned on the others, whose scores therefore flatter them."""


@dataclass(frozen=True)
class TruthSet:
    folder: Path
    reference: Path
    truth: Path
    confident: Path
    reads: Command
    """The arguments that name them."""
    is_amplicon: bool = False

    def bam(self) -> Path:
        """Aligns the reads, unless that was done before."""
        out = self.folder / _ALIGNED
        if not any(out.glob("*.bam.*i")):
            self._run("align", out, *self.reads)
        [bam] = out.glob("*.bam")
        return bam

    def calls(self, caller: str, again: bool = False, options: Command = ()) -> Path:
        """The caller's VCF, which is made if it is missing or asked for `again`."""
        vcf, out = self.folder / f"{caller}.vcf.gz", self.folder / f"{caller}.running"
        if again:
            vcf.unlink(missing_ok=True)
        if not vcf.exists():
            where: Command = ["--ploidy", "1", "--targets", self.confident] if self.is_amplicon else []
            self._run("run", out, "--bam", self.bam(), "--caller", caller, *where, *options)
            for index in out.glob("*.vcf.gz.*"):
                index.replace(f"{vcf}{index.suffix}")
            [made] = out.glob("*.vcf.gz")
            made.replace(vcf)
            shutil.rmtree(out)
        return vcf

    def _run(self, job: str, out: Path, *options: str | Path) -> None:
        print(f"Making {out}", file=sys.stderr)
        markdup = ["--no-markdup"] if self.is_amplicon else []
        run_tool([*_MPISEQ, job, "-r", self.reference, "-o", out, "--restart", *markdup, *options])


def truth_set(name: str, data: Path, work: Path, span: int = DEFAULT_SPAN) -> TruthSet:
    """One of SETS, from the test `data` folder. What must be made for it is kept in `work`."""
    recipe = SETS[name]
    if isinstance(recipe, Real):
        return _real_set(recipe, data / name, work / name)
    length = round(span * recipe.share_of_span)
    return _simulated_set(recipe, length, data / "human-chr20", work / f"{name}-{length}")


def _real_set(recipe: Real, source: Path, folder: Path) -> TruthSet:
    reference = copy_reference(source / "ref.fa", folder)
    confident = source / ("targets.bed" if recipe.is_amplicon else "confident.bed")
    reads = _mates(source / f"{recipe.reads}_1.fq.gz", source / f"{recipe.reads}_2.fq.gz")
    if recipe.sheet:
        reads = ["--samples", source / recipe.sheet]
    return TruthSet(folder, reference, source / "truth.vcf.gz", confident, reads, recipe.is_amplicon)


def _simulated_set(recipe: Simulated, length: int, source: Path, folder: Path) -> TruthSet:
    """Reads of one stretch, to be aligned to the whole chromosome, where some of them can go astray."""
    reference = copy_reference(source / "ref.fa.gz", folder.with_name(source.name))
    variants = source / "na12878.vcf.gz"
    library, model = Library(depth=recipe.depth, copying=stuttered), "stutter"
    if isinstance(recipe, Messy):
        library, model = artefacts.messy_library(recipe.depth), f"artefacts {artefacts.VERSION}"
    sample = SimulatedSample.in_folder(folder, reference)

    def simulate() -> None:
        for outdated in [*folder.glob("*.vcf.gz*"), *folder.glob(f"{_ALIGNED}/*.bam*")]:
            outdated.unlink()
        with pysam.FastaFile(str(reference)) as fasta:
            contig = fasta.references[0]
            bases = fasta.fetch(contig, recipe.start, recipe.start + length).upper().encode()
        stretch = Stretch(contig, recipe.start, bases)
        rng = np.random.default_rng(recipe.seed)
        write_sample(rng, sample, [stretch], read_variants(variants, stretch), library)

    simulate_once(
        sample,
        {**recipe._asdict(), "variants": file_checksum(variants), **vars(library), "copying": model},
        simulate,
    )
    return TruthSet(folder, reference, sample.truth, sample.confident, _mates(sample.reads_1, sample.reads_2))


def _mates(first: Path, second: Path) -> Command:
    return ["-1", first, "-2", second, "--sample", "S"]

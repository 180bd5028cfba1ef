"""The files of a simulated sample: reads, and the truth to score calls against."""

import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import pysam
from numpy.random import Generator

from mpiseq.formats.contigs import Contig
from mpiseq.simulation.genome import Stretch, random_genome, write_fasta
from mpiseq.simulation.reads import Library, simulate_pairs
from mpiseq.simulation.variants import Variant, genotyped_records, haplotypes, random_variants, write_vcf

_VERSION: Final = 1
"""Raise it when the same recipe comes to give other files."""

MIN_QUAL: Final = 20
_KNOWN_SHARE: Final = 0.95
_DEMO_SEED: Final = 1
_DEMO_CONTIGS: Final = {"chr1": 100_000, "chr2": 60_000, "chr3": 35_000, "scaffold1": 5_000}


@dataclass(frozen=True)
class SimulatedSample:
    reference: Path
    reads_1: Path
    reads_2: Path
    truth: Path
    confident: Path
    known_sites: Path
    """Most of the truth's sites, as a database such as dbSNP would hold."""

    @classmethod
    def in_folder(cls, folder: Path, reference: Path) -> "SimulatedSample":
        names = "reads_1.fq.gz", "reads_2.fq.gz", "truth.vcf.gz", "confident.bed", "known.vcf.gz"
        return cls(reference, *(folder / name for name in names))

    def confident_variants(self, vcf: Path) -> set[Variant]:
        """Unphased, and without doubtful calls."""
        stretches = [line.split() for line in self.confident.read_text().splitlines()]
        return {
            variant._replace(genotype=(min(variant.genotype), max(variant.genotype)))
            for variant, quality in genotyped_records(vcf)
            if (vcf == self.truth or quality >= MIN_QUAL)
            and any(
                variant.contig == name and int(start) <= variant.start < int(end)
                for name, start, end in stretches
            )
        }


def simulate_demo(folder: Path) -> SimulatedSample:
    """A random genome of 200 kb read at 30x. Files that an earlier call left are not touched."""
    sample = SimulatedSample.in_folder(folder, folder / "ref.fa")

    def simulate() -> None:
        rng = np.random.default_rng(_DEMO_SEED)
        genome = random_genome(rng, _DEMO_CONTIGS)
        write_fasta(sample.reference, genome)
        pysam.faidx(str(sample.reference.absolute()))
        variants = [variant for contig in genome for variant in random_variants(rng, contig)]
        write_sample(rng, sample, genome, variants, Library(slippage=2e-4))

    simulate_once(sample, {"sample": "demo"}, simulate)
    return sample


def simulate_once(
    sample: SimulatedSample, recipe: Mapping[str, object], simulate: Callable[[], None]
) -> None:
    """Call `simulate` unless the sample's files are there, complete, and made from the same recipe."""
    receipt = sample.truth.with_name("simulation.json")
    text = json.dumps({"version": _VERSION, **recipe}) + "\n"
    if all(path.exists() for path in [receipt, *vars(sample).values()]) and receipt.read_text() == text:
        return
    receipt.parent.mkdir(parents=True, exist_ok=True)
    receipt.unlink(missing_ok=True)
    simulate()
    receipt.write_text(text)


def write_sample(
    rng: Generator,
    sample: SimulatedSample,
    stretches: Sequence[Stretch],
    variants: Sequence[Variant],
    library: Library,
) -> None:
    """Plant variants in stretches of the sample's reference, both in its order, and write the other files."""
    with pysam.FastaFile(str(sample.reference)) as fasta:
        contigs = list(map(Contig, fasta.references, fasta.lengths))
    write_vcf(sample.truth, contigs, variants, "truth")
    write_vcf(sample.known_sites, contigs, [site for site in variants if rng.random() < _KNOWN_SHARE], None)

    margin = round(library.insert_mean)  # Depth falls off within one insert of a stretch's ends.
    sample.confident.write_text(
        "".join(
            f"{stretch.contig}\t{stretch.start + margin}\t{stretch.end - margin}\n"
            for stretch in stretches
            if len(stretch.bases) > 2 * margin
        )
    )

    copies = [copy for stretch in stretches for copy in haplotypes(stretch, variants)]
    with _gzip_writer(sample.reads_1) as reads_1, _gzip_writer(sample.reads_2) as reads_2:
        for first, second in simulate_pairs(rng, copies, library):
            reads_1.write(first)
            reads_2.write(second)


def _gzip_writer(path: Path) -> gzip.GzipFile:
    return gzip.GzipFile(path, "wb", compresslevel=1, mtime=0)

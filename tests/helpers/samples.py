"""Samples for the jobs in which size proves nothing."""

import gzip
import shutil

import numpy as np
import pysam

from mpiseq.simulation.genome import random_genome, write_fasta
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, write_sample
from mpiseq.simulation.variants import random_variants


def simulate_small(folder):
    rng, sample = np.random.default_rng(1), SimulatedSample.in_folder(folder, folder / "ref.fa")
    genome = random_genome(rng, {"chr1": 35_000, "chr2": 10_000, "scaffold1": 5_000})
    write_fasta(sample.reference, genome)
    variants = [variant for contig in genome for variant in random_variants(rng, contig)]
    write_sample(rng, sample, genome, variants, Library(slippage=2e-4))


def cut_excerpt(source, folder, start, end):
    """A real set with only the pairs that have a read in this stretch."""
    with pysam.AlignmentFile(source / "steps/markdup.bam") as bam:
        names = {read.query_name for read in bam if start <= read.reference_start < end}
    for name in ("reads_1.fq.gz", "reads_2.fq.gz"):
        with pysam.FastxFile(str(source / name)) as reads:
            text = "".join(f"{read}\n" for read in reads if read.name.partition("/")[0] in names)
        (folder / name).write_bytes(gzip.compress(text.encode(), 1))
    for name in ("ref.fa", "ref.fa.fai"):
        shutil.copyfile(source / name, folder / name)

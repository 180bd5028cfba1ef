"""The simulated truth, as bcftools reads it."""

import subprocess

import pysam
import pytest

from benchmarks.real_variants import read_variants
from mpiseq.simulation import simulate_demo
from mpiseq.simulation.genome import (
    Stretch,
)
from mpiseq.simulation.variants import haplotypes
from tests.helpers.support import require


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return simulate_demo(tmp_path_factory.mktemp("demo") / "new folder")


def bcftools(*arguments):
    return subprocess.run([require("bcftools"), *arguments], check=True, capture_output=True).stdout


def test_the_truth_is_normalised_and_spells_the_haplotypes(demo):
    normalised = bcftools("norm", "--no-version", "-f", demo.reference, demo.truth)
    assert normalised == bcftools("view", "--no-version", demo.truth)
    genome = [Stretch(entry.name, 0, entry.sequence.encode()) for entry in pysam.FastxFile(demo.reference)]
    copies = [haplotypes(contig, read_variants(demo.truth, contig)) for contig in genome]
    assert len({genome[0].bases, *copies[0]}) == 3
    for side in 0, 1:
        fasta = bcftools("consensus", "-H", str(side + 1), "-f", demo.reference, demo.truth)
        assert [b"".join(entry.split()[1:]) for entry in fasta.split(b">")[1:]] == [c[side] for c in copies]

"""Files and indexes joined from pieces, as samtools, bcftools, tabix and Picard read them."""

import random
import subprocess

import pysam
import pytest

from mpiseq.formats.contigs import Contig
from tests.helpers.pieces import GENOMES, SHORT, random_reads, random_spans, write_bam, write_vcf
from tests.helpers.support import require


def output(program, *arguments):
    return subprocess.run([require(program), *arguments], check=True, capture_output=True, text=True).stdout


@GENOMES
@pytest.mark.parametrize(("count", "unplaced"), [(300, 40), (300, 0), (0, 40), (0, 0)])
def test_idxstats_agrees_with_samtools_own_index(tmp_path, contigs, count, unplaced):
    rng = random.Random(1)
    path = write_bam(tmp_path, rng, *random_reads(rng, contigs, count, unplaced))
    assert pysam.AlignmentFile(path).nocoordinate == unplaced
    output("samtools", "view", "--write-index", "-o", tmp_path / "copy.bam", path)
    assert output("samtools", "idxstats", path) == output("samtools", "idxstats", tmp_path / "copy.bam")


def test_picard_accepts_every_entry_of_the_index(tmp_path):
    rng = random.Random(2)
    path = write_bam(tmp_path, rng, *random_reads(rng, [*SHORT[:3], Contig("long", 3_000_000)]))
    options = f"I={path}", "INDEX_VALIDATION_STRINGENCY=EXHAUSTIVE", "IGNORE=MISSING_TAG_NM"
    assert "No errors found" in output("PicardCommandLine", "ValidateSamFile", *options)


@GENOMES
@pytest.mark.parametrize("count", [0, 400])
def test_bcftools_and_tabix_read_the_vcf_index(tmp_path, contigs, count):
    rng = random.Random(5)
    spans = random_spans(rng, contigs, count)
    path = write_vcf(tmp_path, rng, contigs, spans)
    filled = [contig for contig in contigs if count and contig.name != "bare"]
    counts = [f"{contig.name}\t{contig.length}\t{count}" for contig in filled]
    assert output("bcftools", "index", "-s", path).splitlines() == counts
    assert output("tabix", "-l", path).split() == [contig.name for contig in filled]
    found = [int(line.split()[2]) for line in output("tabix", path, "full:536860001").splitlines()]
    assert found == [
        serial for serial, (number, _, end) in enumerate(spans) if number == 3 and end > 536860000
    ]

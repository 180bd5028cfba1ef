"""The haplotype caller with bwa and bcftools. test_sanitizers.py runs this file again."""

import random
import subprocess

import numpy as np
import pysam
import pytest

from mpiseq.formats.contigs import Interval
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.reads import Library
from mpiseq.simulation.sample import SimulatedSample, write_sample
from mpiseq.simulation.variants import Variant, left_aligned
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import (
    align,
    genotypes,
    load,
    open_reference,
    other,
    random_bases,
    single_reads,
    whole,
    write_reference,
)
from tests.helpers.haplotypes import (
    BASES,
    call,
    call_in_pieces,
    fields,
    passing,
    save,
    spanning,
    start,
    with_snp,
)
from tests.helpers.support import require

plain, deep = fixtures.plain, fixtures.deep


@pytest.mark.parametrize("is_insertion", [True, False])
def test_a_cluster_of_short_indels_gets_its_genotypes(plain, tmp_path, is_insertion):
    pieces = [BASES[at : at + 10] for at in range(130, 280, 10)]
    changed = "".join(other(piece[0]) + piece if is_insertion else piece[1:] for piece in pieces)
    haplotype = BASES[:130] + changed + BASES[280:]
    starts = range(0, len(haplotype) - 150, 4)
    (tmp_path / "reads.fq").write_text(
        "".join(f"@{at}\n{haplotype[at : at + 150]}\n+\n{'I' * 150}\n" for at in starts)
    )
    lines = call(plain, load(align(tmp_path, plain.fasta, tmp_path / "reads.fq")))
    assert {fields(line)["GT"] for line in lines} == {"1/1"}
    called = BASES
    for _, position, _, ref, alt, *_ in reversed(lines):
        called = called[: int(position) - 1] + alt + called[int(position) - 1 + len(ref) :]
    assert called == haplotype


@pytest.fixture(scope="module")
def long_indels(tmp_path_factory):
    """Deletions, new insertions and tandem duplications of up to 75 bases, as bwa aligns them."""
    folder, bases, rng = tmp_path_factory.mktemp("indels"), random_bases(2, 40_000), random.Random(3)
    reference = write_reference(folder, {"c": bases})
    variants = []
    for length in (1, 7, 20, 35, 50, 75):
        for kind in ("deletion", "insertion", "duplication"):
            for genotype in ((0, 1), (1, 1)):
                at = 1000 * (len(variants) + 1)
                piece = random_bases(rng.random(), length) if kind == "insertion" else bases[at : at + length]
                at, piece = left_aligned(bases, at, piece)
                alleles = bases[at - 1], bases[at - 1] + piece
                variants.append(Variant("c", at - 1, alleles[:: -1 if kind == "deletion" else 1], genotype))
    sample = SimulatedSample.in_folder(folder, reference.fasta)
    write_sample(
        np.random.default_rng(4), sample, [Stretch("c", 0, bases.encode())], variants, Library(depth=40)
    )
    return reference, load(align(folder, reference.fasta, sample.reads_1, sample.reads_2)), variants


def test_long_indels_are_called_left_aligned(long_indels):
    reference, records, variants = long_indels
    assert genotypes(line for line in call(reference, records) if line[6] == "PASS") == [
        ("c", str(variant.start + 1), ".", *variant.alleles, "/".join(map(str, variant.genotype)))
        for variant in variants
    ]


@pytest.mark.parametrize("gvcf", [False, True])
def test_an_edge_swept_across_an_indel_changes_no_line(long_indels, gvcf):
    reference, records, variants = long_indels
    caller = start(reference, gvcf=gvcf)
    for variant in variants[24], variants[28]:
        first, last = variant.start - 300, variant.start + 300
        expected = [line for line in call(reference, records, gvcf=gvcf) if first < int(line[1]) <= last]
        assert variant.alleles[0] in [line[3] for line in expected]
        for edge in range(variant.start - 4, variant.start + 56):
            assert (
                call_in_pieces(caller, records, [Interval(0, first, edge), Interval(0, edge, last)])
                == expected
            )


def test_lines_are_valid_and_normal(deep, tmp_path):
    reference, records = deep
    lines = call(reference, records)
    calls = save(tmp_path / "calls.vcf", start(reference), lines)
    command = [require("bcftools"), "norm", "--check-ref", "e", "--fasta-ref", reference.fasta, calls]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "[W::" not in done.stderr
    assert genotypes(line.split("\t") for line in done.stdout.splitlines() if line[0] != "#") == genotypes(
        lines
    )


def test_bcftools_merges_two_samples_gvcfs(data, deep, tmp_path):
    reference, records = deep
    bcftools, caller = require("bcftools"), start(reference, gvcf=True)
    samples = {"deep": records, "shallow": load(data / "na12878-lanes/steps/markdup.bam")}
    paths = [
        pysam.tabix_index(
            str(save(tmp_path / f"{name}.vcf", caller, call(reference, reads, gvcf=True), name)), preset="vcf"
        )
        for name, reads in samples.items()
    ]
    command = [bcftools, "merge", "--gvcf", reference.fasta, "-o", tmp_path / "both.vcf", *paths]
    subprocess.run(command, check=True)
    with pysam.VariantFile(tmp_path / "both.vcf") as both:
        merged = {record.pos: [sample["GT"] for sample in record.samples.values()] for record in both}
    assert merged[100_694] == [(0, 1), (0, 0)]  # The shallow reads miss this SNP, and say so.
    assert sum(deep_call == shallow_call == (1, 1) for deep_call, shallow_call in merged.values()) > 50


@pytest.mark.parametrize(
    ("haplotypes", "expected"), [(["AAA", "GGA"], {"17K>17G"}), (["GAA", "AGA"], {"17K>17E", "17K>17R"})]
)
def test_bcftools_csq_gets_the_amino_acids_of_two_snps_in_one_codon(tmp_path, haplotypes, expected):
    def gene(codon):
        return (
            BASES[:150] + "ATG" + "GCTCTGGACTCACGT" * 3 + codon + "GATCCTTACGGTTCA" * 3 + "TAA" + BASES[249:]
        )

    reference = write_reference(tmp_path, {"c": gene("AAA")})
    lines = call(reference, single_reads(reference, *(spanning(10, gene(codon)) for codon in haplotypes)))
    calls = save(tmp_path / "calls.vcf", start(reference), lines)
    features = [
        ("gene", ".", "ID=gene:G;biotype=protein_coding;Name=G"),
        ("mRNA", ".", "ID=transcript:T;Parent=gene:G;biotype=protein_coding"),
        ("CDS", "0", "Parent=transcript:T"),
    ]
    (tmp_path / "genes.gff").write_text(
        "".join(f"c\t.\t{kind}\t151\t249\t.\t+\t{phase}\t{about}\n" for kind, phase, about in features)
    )
    command = [require("bcftools"), "csq", "-f", reference.fasta, "-g", tmp_path / "genes.gff", "-Ot", calls]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {line.split("|")[5] for line in done.stdout.splitlines() if "missense" in line} == expected


def test_snps_under_primers_are_found_after_ivar_trim(data, tmp_path):
    """Real ARTIC reads get ten SNPs, except where they are the primer's own bases."""
    folder = data / "sarscov2-amplicon"
    reference = open_reference(folder / "ref.fa")
    bases = reference.fetch(whole(reference)[0]).decode()
    primers = [line.split() for line in (folder / "primers.bed").read_text().splitlines()]
    lefts = [int(first) + 12 for _, first, _, name, *_ in primers if name.endswith("_LEFT")]
    places = [lefts[n] for n in (2, 10, 18, 26, 34, 42, 51, 58, 65, 74)]  # The amplicon before has reads.
    aligned = align(tmp_path, reference.fasta, folder / "reads_1.fq.gz", folder / "reads_2.fq.gz")
    with (
        pysam.AlignmentFile(aligned) as source,
        pysam.AlignmentFile(tmp_path / "planted.bam", "wb0", source) as planted,
    ):
        for read in source:
            for at in places:
                if not read.is_unmapped and read.reference_start < at - 15 and at < read.reference_end:
                    offset = {position: n for n, position in read.get_aligned_pairs()}[at]
                    qualities = read.query_qualities
                    read.query_sequence = with_snp(read.query_sequence, offset, other(bases[at]))
                    read.query_qualities = qualities
            planted.write(read)
    pysam.index(str(tmp_path / "planted.bam"))
    trim = [require("ivar"), "trim", "-e", "-i", "planted.bam", "-b", folder / "primers.bed", "-p", "trimmed"]
    subprocess.run(trim, cwd=tmp_path, check=True, capture_output=True)
    pysam.sort("-o", str(tmp_path / "sorted.bam"), str(tmp_path / "trimmed.bam"))
    truth = [record.pos for record in pysam.VariantFile(folder / "truth.vcf.gz")]
    assert len(places) == 10
    assert passing(call(reference, load(tmp_path / "sorted.bam"), ploidy=1)) == [
        (position, "1") for position in sorted([*truth, *(at + 1 for at in places)])
    ]

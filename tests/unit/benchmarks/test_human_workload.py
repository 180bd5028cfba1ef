"""The human-shaped workload: its plan at full size, and its files at the smallest."""

import contextlib
import gzip
import os
import shutil
import subprocess
import sys
from collections import Counter

import pysam
import pytest

from benchmarks.human.__main__ import main
from benchmarks.human.checks import digest_of_records
from benchmarks.human.genome import Genome
from benchmarks.human.layout import FULL_BASES, MIN_BASES, Kind, places_of, plan
from benchmarks.human.reads import ReadSet
from benchmarks.human.sequence import chromosome_20
from benchmarks.processes import node_memory
from mpiseq.reference import memory_file
from mpiseq.simulation.genome import reverse_complement

PAIRS = 10_000
ADAPTER = "AGATCGGAAGAGC"


def make(work, *options):
    return main(["make", "--work", str(work), "--bases", str(MIN_BASES), "--pairs", str(PAIRS), *options])


@pytest.fixture(scope="module")
def reads(data, tmp_path_factory):
    work = tmp_path_factory.mktemp("human")
    assert make(work, "--workers", "1") == 0
    return ReadSet(Genome(work, MIN_BASES), 3, 30, PAIRS)


@pytest.fixture(scope="module")
def contigs(reads):
    with pysam.FastaFile(str(reads.genome.reference)) as fasta:
        return {name: fasta.fetch(name) for name in fasta.references}


def test_the_full_plan_has_the_shape_of_hs38dh():
    lengths = {contig.name: contig.length for contig in plan(FULL_BASES)}
    assert (len(lengths), sum(lengths.values())) == (3366, FULL_BASES)
    assert (lengths["chr1"], lengths["chrY"]) == (248_956_422, 57_227_415)
    assert Counter(name.rpartition("_")[2] for name in lengths).most_common(2) == [
        ("decoy", 2385),
        ("alt", 261),
    ]
    for kind in Kind.GAP, Kind.DUPLICATION:
        bases = sum(place.segment.size for place in places_of(FULL_BASES, kind))
        assert bases / FULL_BASES == pytest.approx(0.05, abs=0.002)


def test_the_real_stretches_cross_the_limits_of_32_bits_and_end_the_last_chromosome():
    starts, total = {}, 0
    for contig in plan(FULL_BASES):
        starts[contig.name], total = total, total + contig.length
    _, reverse, forward, last = (
        range(starts[place.contig] + place.start, starts[place.contig] + place.end)
        for place in places_of(FULL_BASES, Kind.REAL)
    )
    assert 2 * total - 2**32 in reverse
    assert 2**31 in forward
    assert last.stop == starts["chrM"]


def test_stretches_are_unchanged_and_alt_contigs_resemble_their_place(reads, contigs, data):
    real = chromosome_20(data / "human-chr20" / "ref.fa.gz").decode()
    for _, contig, start, end, source in reads.genome.stretches():
        assert contigs[contig][start:end] == real[source : source + end - start]
    rows = [line.split() for line in (reads.genome.work / "ref.fa.alt").read_text().splitlines()]
    placed = [row for row in rows if row[2] != "*"]
    assert (
        {row[0] for row in placed} == {name for name in contigs if "_alt" in name or "HLA" in name} != set()
    )
    for name, _, chromosome, position, *_ in placed:
        original = contigs[chromosome][int(position) - 1 :]
        assert sum(map(str.__eq__, contigs[name], original)) > 0.9 * len(contigs[name])


def test_known_sites_are_sorted_match_the_reference_and_hold_most_of_the_truth(reads, contigs):
    known, truth = (
        [(site.rid, site.start, site.chrom, site.ref) for site in pysam.VariantFile(str(path))]
        for path in (reads.genome.known_sites, reads.genome.truth)
    )
    assert len(known) == pytest.approx(60e6 * reads.genome.scale, rel=0.03)
    assert known == sorted(known, key=lambda site: site[:2])
    assert all(contigs[contig].startswith(ref, start) for _, start, contig, ref in known + truth)
    assert len(set(truth) & set(known)) > 0.8 * len(truth) > 0


def test_pairs_have_unique_names_and_face_each_other(reads, contigs):
    first, second = (
        [(read.name, read.sequence) for read in pysam.FastxFile(str(path))] for path in reads.files
    )
    assert [name for name, _ in first] == [name for name, _ in second]
    assert len(dict(first)) == PAIRS == reads.pairs_made()
    assert sum(ADAPTER in bases for _, bases in first) / PAIRS == pytest.approx(0.017, abs=0.005)

    text = "".join(contigs.values())
    strands = text + reverse_complement(text.encode()).decode()
    proper = 0
    for (_, one), (_, two) in zip(first[:40], second, strict=False):
        start = strands.find(one[:40])
        proper += reverse_complement(two[:40].encode()).decode() in strands[start : start + 800]
    assert proper >= 25


def test_two_workers_remake_what_is_missing_with_the_same_bytes(reads, tmp_path):
    made = [reads.genome.reference, reads.genome.known_sites, *reads.files]
    work = shutil.copytree(reads.genome.work, tmp_path / "copy")
    copies = [work / path.relative_to(reads.genome.work) for path in made]
    for path in copies:
        path.unlink()
    kept = (work / "truth.vcf.gz").stat().st_mtime_ns
    assert make(work, "--workers", "2") == 0
    assert [path.read_bytes() for path in copies] == [path.read_bytes() for path in made]
    assert (work / "truth.vcf.gz").stat().st_mtime_ns == kept


def test_a_folder_keeps_its_size_and_steps_name_what_they_lack(reads, capsys):
    work = ["--work", str(reads.genome.work)]
    assert main(["make", *work, "--bases", "1e7"]) != 0
    assert "choose another --work" in capsys.readouterr().err
    assert main(["run", *work, "--depth", "1"]) != 0
    assert "Run the step `make`" in capsys.readouterr().err


def test_a_digest_sees_records_and_no_header(tmp_path):
    def digest(text):
        (tmp_path / "calls.vcf.gz").write_bytes(gzip.compress(text))
        return digest_of_records(tmp_path / "calls.vcf.gz")

    assert digest(b"#a\nchr1\t1\n") == digest(b"#b\n#c\nchr1\t1\n") != digest(b"#a\nchr1\t2\n")


def test_a_nodes_memory_counts_a_file_in_memory_once():
    size = 256 << 20
    program = (
        "import mmap, sys; pages = mmap.mmap(int(sys.argv[1]), 0); pages[:: mmap.PAGESIZE];"
        "print(flush=True); sys.stdin.read()"
    )
    before = node_memory(os.getpid())
    with memory_file.created("index", size) as memory, contextlib.ExitStack() as stack:
        for _ in range(2):
            command = [sys.executable, "-c", program, str(memory.fileno())]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            reader = stack.enter_context(subprocess.Popen(command, pass_fds=[memory.fileno()], **pipes))
            reader.stdout.readline()
        assert node_memory(os.getpid()) - before == pytest.approx(size, rel=0.25)

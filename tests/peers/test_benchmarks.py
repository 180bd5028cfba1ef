"""The timed benchmarks, on workloads too small to time."""

import gzip
import os
import shutil
import sys

import numpy as np
import pysam
import pytest

from benchmarks import calling, growth, history, scaling, standard
from benchmarks.hand import PICARD, genome_parts
from benchmarks.history import Run
from benchmarks.measuring import check_indexes, check_reads
from benchmarks.pipes import run_pipelines
from benchmarks.processes import disk_held
from benchmarks.workload import build_workload
from mpiseq.errors import ToolError, UsageError
from mpiseq.simulation.genome import random_genome, write_fasta
from mpiseq.system.children import child
from tests.helpers.jobs import ROOT
from tests.helpers.support import require

RIVALS = ["hand", "picard", "hadoop", "spark"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A compressed, soft-masked reference whose long runs of known bases are b:100-30100 and c:0-14000."""
    folder = tmp_path_factory.mktemp("source")
    a, b, c = random_genome(np.random.default_rng(4), {"a": 5000, "b": 30_000, "c": 14_000})
    write_fasta(folder / "genome.fa", [a, b._replace(bases=b"N" * 100 + b.bases.lower()), c])
    (folder / "genome.fa.gz").write_bytes(gzip.compress((folder / "genome.fa").read_bytes()))
    return folder / "genome.fa.gz"


@pytest.fixture(scope="module")
def compared(source, tmp_path_factory):
    """The work folder after a comparison of the rivals, with reads from two contigs."""
    for program in "bwa", "samtools", "bcftools", "freebayes", PICARD, "javac":
        require(program)
    pytest.importorskip("pyspark")
    work = tmp_path_factory.mktemp("benchmark") / "my work"
    options = ["--span", "40000", "--repeats", "1", "--only", *RIVALS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # The frameworks choose their collector.
        assert standard.main(["--reference", str(source), "--work", str(work), *options]) == 0
    return work


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def rows_of(text):
    """The rows of all tables, each by its headings."""
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    cells = [[[cell.strip() for cell in line.split("|")[1:-1]] for line in table] for table in tables]
    return [dict(zip(headings, row, strict=True)) for headings, _, *rows in cells for row in rows]


def test_the_workload_is_built_once_and_cut_in_the_middle_of_its_span(source, tmp_path):
    workload = build_workload(tmp_path, source, None, 10_000)
    assert workload.spans == [(1, 10_100, 20_100)]
    assert genome_parts(workload, 2) == ["a\t0\t5000\nb\t0\t15100\n", "b\t15100\t30100\nc\t0\t14000\n"]
    made = workload.sample.reads_1.stat().st_mtime_ns
    assert build_workload(tmp_path, source, None, 10_000).sample.reads_1.stat().st_mtime_ns == made
    with pytest.raises(UsageError, match="44000 bases"):
        build_workload(tmp_path, source, None, 44_001)
    with pytest.raises(UsageError, match="another reference"):
        build_workload(tmp_path, source.with_suffix(""), None, 10_000)


def test_a_span_beyond_the_longest_run_takes_the_next_too(source, tmp_path):
    workload = build_workload(tmp_path, source, None, 42_000)
    assert workload.spans == [(1, 100, 30_100), (2, 1000, 13_000)]
    assert genome_parts(workload, 4)[2:] == ["b\t21100\t30100\nc\t0\t2500\n", "c\t2500\t14000\n"]


def test_every_rival_finds_the_planted_variants_and_the_table_can_be_shown_again(compared, capsys):
    assert standard.main(["--work", str(compared), "--show"]) == 0
    rows = rows_of(capsys.readouterr().out)
    assert [row["contender"] for row in rows] == RIVALS
    for row in rows:
        assert float(row["SNP F1"]) > 0.95
        assert float(row["indel F1"]) > 0.7
        assert 5 < float(row["duplicates"].rstrip("%")) < 10
        assert (row["split s"] != "-") == (row["contender"] in ("hadoop", "spark"))
    assert history.latest_file(compared, "standard").with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("framework", ["hadoop", "spark"])
def test_the_frameworks_regions_leave_no_seam(compared, framework):
    def results(name):
        out = compared / "results" / name
        with pysam.AlignmentFile(out / "S.bam") as bam, pysam.VariantFile(out / "S.vcf.gz") as vcf:
            reads = sorted((read.query_name, read.flag & ~2, read.reference_start) for read in bam)
            return reads, [(call.contig, call.pos, call.alleles, call.samples[0]["GT"]) for call in vcf]

    assert results(framework) == results("hand")


@pytest.mark.parametrize(
    ("temporary", "final"),
    [("hadoop/part0.padded.bam", "hadoop/part0.bam"), ("picard/sorted.bam", "picard/S.bam")],
)
def test_the_rivals_compress_their_reads_only_once(compared, temporary, final):
    assert (compared / "results" / temporary).stat().st_size > 2 * (
        compared / "results" / final
    ).stat().st_size


def test_a_lost_read_a_missing_index_and_disorder_are_noticed(compared, tmp_path):
    out = shutil.copytree(compared / "results" / "hand", tmp_path / "out")
    with pysam.AlignmentFile(out / "S.bam") as bam:
        header, reads = bam.header, list(bam)
    pairs = sum(not read.flag & 0x900 for read in reads) // 2
    assert 0.05 < check_reads(out / "S.bam", pairs) < 0.1
    check_indexes(out)

    with pysam.AlignmentFile(out / "S.bam", "wb", header=header) as bam:
        for read in reversed(reads[1:]):
            bam.write(read)
    with pytest.raises(ToolError, match=f"the input has {pairs:,} pairs"):
        check_reads(out / "S.bam", pairs)
    with pytest.raises(ToolError, match="not sorted"):
        check_indexes(out)
    (out / "S.vcf.gz.csi").unlink()
    with pytest.raises(ToolError, match="no index"):
        check_indexes(out)


def test_scaling_runs_on_a_users_own_reads(simulated, tmp_path, capsys):
    reads = [str(simulated / f"reads_{mate}.fq.gz") for mate in (1, 2)]
    options = ["--work", str(tmp_path), "--reference", str(simulated / "ref.fa"), "--reads", *reads]
    assert scaling.main(options) == 2
    assert "give --known-sites" in capsys.readouterr().err
    assert scaling.main([*options, "--ranks", str(os.cpu_count() + 1)]) == 2
    assert "fewer --ranks" in capsys.readouterr().err

    assert scaling.main([*options, "--repeats", "1", "--only", "mpiseq"]) == 0
    assert [row["ranks"] for row in rows_of(capsys.readouterr().out)] == ["1", "2"]
    runs = history.read(history.latest_file(tmp_path, "scaling"))
    assert [len(run.stages["align"]["ranks"]) for run in runs] == [1, 2]


@pytest.mark.parametrize("text", ["", "@read\nACGT\n+\nII"])
def test_reads_that_cannot_be_counted_are_refused(source, tmp_path, capsys, text):
    (reads := tmp_path / "reads.fq").write_text(text)
    options = ["--work", tmp_path / "work", "--reference", source, "--reads", reads, reads]
    assert standard.main(list(map(str, options))) == 1
    assert "reads.fq is not a whole FASTQ file" in capsys.readouterr().err


def test_growth_sees_memory_and_disk_at_both_sizes(source, tmp_path, capsys):
    options = ["--span", "10000", "--times", "3", "--repeats", "1", "--cores", "1"]
    assert growth.main(["--reference", str(source), "--work", str(tmp_path), *options]) == 0
    *_, large_time, _, large_peaks = rows_of(capsys.readouterr().out)
    assert (large_time["workload"], large_time["runs"]) == ("30,000 bases at 30x", "1")
    assert 20 < int(large_peaks["private"]) < int(large_peaks["--memory"].replace(",", "")) == 1024
    bam = tmp_path / "results" / "growth" / "out" / "S.bam"
    assert history.read(history.latest_file(tmp_path, "growth"))[-1].peaks.disk > bam.stat().st_size


def test_disk_counts_files_that_are_open_but_deleted(tmp_path):
    (tmp_path / "kept").write_bytes(os.urandom(1 << 20))
    with (tmp_path / "deleted").open("wb", buffering=0) as file, child(["sleep", "60"], stdout=file):
        file.write(os.urandom(2 << 20))
        (tmp_path / "deleted").unlink()
        assert disk_held(tmp_path, os.getpid()) >> 20 == 3


def test_the_comparison_is_of_medians():
    walls = {"hand": [60, 90, 62], "mpiseq": [20, 21, 19]}
    runs = [Run(name, "", 2, wall, 0, 2 * wall, 0.07, 0.9, 0.5) for name in walls for wall in walls[name]]
    cells = list(rows_of(standard.table(runs))[-1].values())
    assert cells == ["mpiseq", "3", "20.0", "19.0-21.0", "-", "40.0", "3.10x", "7.00%", "0.9000", "0.5000"]


def test_scaling_is_relative_to_the_fewest_ranks():
    cpu = {"align": 60, "sort": 10, "gather": 5, "call": 20}
    stages = {name: {"ranks": [{"cpu_seconds": seconds / 2}] * 2} for name, seconds in cpu.items()}
    runs = [Run("mpiseq", "", 16, 20, cpu_seconds=100, stages=stages), Run("mpiseq", "", 4, 60)]
    assert list(rows_of(scaling.table(runs))[-1].values())[-5:] == [
        "3.00x",
        "75.0%",
        "100.0",
        "15.0%",
        "5.0%",
    ]


def test_a_callers_time_leaves_out_compressing(source, tmp_path):
    require("bcftools")
    options = ["--reference", str(source), "--work", str(tmp_path), "--span", "10000", "--repeats", "1"]
    assert calling.main(options) == 0
    *jobs, plain = history.read(history.latest_file(tmp_path, "calling"))

    def taking(run, seconds):
        last = "call" if "call" in run.stages else "compress"
        assert run.stage_cpu_seconds[last] > 0
        return run._replace(stages={last: {"ranks": [{"cpu_seconds": seconds / 2}] * 2}})

    assert plain.cpu_seconds > 0
    table = calling.table([*map(taking, jobs, [7, 3, 2]), plain._replace(cpu_seconds=20)])
    assert [row["of bcftools"] for row in rows_of(table)] == ["100.0%", "25.0%", "5.0%"]


def test_other_files_are_not_taken_for_results(tmp_path, capsys):
    assert standard.main(["--work", str(tmp_path), "--show"]) == 2
    for text in "", "[]", '{"version": 2, "run": {}}':
        (tmp_path / "other").write_text(text)
        assert standard.main(["--show", str(tmp_path / "other")]) == 1
        assert "not a file of benchmark results" in capsys.readouterr().err


def test_a_pipeline_blames_the_program_that_failed():
    with pytest.raises(ToolError, match="status 1\n  no good"):
        run_pipelines([["yes"], [sys.executable, "-c", "raise SystemExit('no good')"], ["cat"]])

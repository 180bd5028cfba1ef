"""The timed benchmarks' workloads, tables and refusals."""

import os
import sys

import pytest

from benchmarks import scaling, standard
from benchmarks.hand import genome_parts
from benchmarks.history import Run
from benchmarks.pipes import run_pipelines
from benchmarks.processes import disk_held
from benchmarks.workload import build_workload
from mpiseq.errors import ToolError, UsageError
from mpiseq.system.children import child
from tests.helpers import benchmarking as fixtures
from tests.helpers.benchmarking import rows_of

source, this_checkout = fixtures.source, fixtures.this_checkout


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


@pytest.mark.parametrize("text", ["", "@read\nACGT\n+\nII"])
def test_reads_that_cannot_be_counted_are_refused(source, tmp_path, capsys, text):
    (reads := tmp_path / "reads.fq").write_text(text)
    options = ["--work", tmp_path / "work", "--reference", source, "--reads", reads, reads]
    assert standard.main(list(map(str, options))) == 1
    assert "reads.fq is not a whole FASTQ file" in capsys.readouterr().err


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


def test_other_files_are_not_taken_for_results(tmp_path, capsys):
    assert standard.main(["--work", str(tmp_path), "--show"]) == 2
    for text in "", "[]", '{"version": 2, "run": {}}':
        (tmp_path / "other").write_text(text)
        assert standard.main(["--show", str(tmp_path / "other")]) == 1
        assert "not a file of benchmark results" in capsys.readouterr().err


def test_a_pipeline_blames_the_program_that_failed():
    with pytest.raises(ToolError, match="status 1\n  no good"):
        run_pipelines([["yes"], [sys.executable, "-c", "raise SystemExit('no good')"], ["cat"]])

"""The benchmarks that time mpiseq's own jobs, on workloads too small to time."""

import os
import subprocess
import sys

from benchmarks import call, calling, growth, history, scaling
from tests.helpers import benchmarking as fixtures
from tests.helpers.benchmarking import rows_of
from tests.helpers.jobs import TIMEOUT, environment
from tests.helpers.support import require

source, this_checkout = fixtures.source, fixtures.this_checkout


def test_scaling_runs_on_a_users_own_reads(small, tmp_path, capsys):
    reads = [str(small / f"reads_{mate}.fq.gz") for mate in (1, 2)]
    options = ["--work", str(tmp_path), "--reference", str(small / "ref.fa"), "--reads", *reads]
    assert scaling.main(options) == 2
    assert "give --known-sites" in capsys.readouterr().err
    assert scaling.main([*options, "--ranks", str(os.cpu_count() + 1)]) == 2
    assert "fewer --ranks" in capsys.readouterr().err

    assert scaling.main([*options, "--repeats", "1", "--only", "mpiseq"]) == 0
    assert [row["ranks"] for row in rows_of(capsys.readouterr().out)] == ["1", "2"]
    runs = history.read(history.latest_file(tmp_path, "scaling"))
    assert [len(run.stages["align"]["ranks"]) for run in runs] == [1, 2]


def test_call_is_timed_beside_run(tmp_path, capsys):
    size = ["--length", "12k", "--ranks", "1", "--repeats", "1", "--caller", "haplotype"]
    call.main(["--work", str(tmp_path), *size])
    assert "of the CPU time. The target is 0.5. Their VCFs are the same." in capsys.readouterr().out


def test_growth_sees_memory_and_disk_at_both_sizes(source, tmp_path, capsys):
    options = ["--span", "10000", "--times", "3", "--repeats", "1", "--cores", "1"]
    assert growth.main(["--reference", str(source), "--work", str(tmp_path), *options]) == 0
    *_, large_time, _, large_peaks = rows_of(capsys.readouterr().out)
    assert (large_time["workload"], large_time["runs"]) == ("30,000 bases at 30x", "1")
    assert 20 < int(large_peaks["private"]) < int(large_peaks["--memory"].replace(",", "")) == 1024
    bam = tmp_path / "results" / "growth" / "out" / "S.bam"
    assert history.read(history.latest_file(tmp_path, "growth"))[-1].peaks.disk > bam.stat().st_size


def test_the_replay_sleeps_in_every_chunk_and_region(tmp_path):
    size = ["--length", "12k", "--ranks", "2", "--chunks", "3", "--regions", "2", "--seconds", "0.2"]
    command = [sys.executable, "-m", "benchmarks.replay", "--work", tmp_path, *size]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env=environment())
    assert done.stdout.startswith("6 chunks and 4 regions"), done.stderr
    steps = {row["2 ranks"]: row for row in rows_of(done.stdout)}
    for column in ("measured s", "modelled s"):
        assert float(steps["align"][column]) >= 0.6 and float(steps["call"][column]) >= 0.4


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

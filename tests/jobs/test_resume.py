"""Kills, refusals and reruns."""

import gzip
import os
import shutil

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import (
    CUTS,
    EXCERPT_CUTS,
    FINE_CUTS,
    error_of,
    finished_tasks,
    mpiseq,
    reads_of,
    result,
    run_json,
)
from tests.helpers.stopping import STAGES, kill_in, wait_until_in


@pytest.mark.parametrize(
    ("stage", "launcher", "victim", "ranks_after"),
    [
        ("align", jobs.mpich, 0, 2),
        ("align", jobs.open_mpi, 1, 1),
        ("duplicates", jobs.mpich, 0, 2),
        ("sort", jobs.mpich, 1, 2),
        ("call", jobs.mpich, 0, 2),
        ("call", jobs.open_mpi, 1, 1),
        ("gather", jobs.mpich, 0, 1),
    ],
)
def test_resume_after_kill_redoes_only_unfinished_tasks(
    stage, launcher, victim, ranks_after, excerpt, finished_run, tmp_path
):
    folder, out = excerpt, tmp_path / "out"
    arguments = ["run", *reads_of(folder), "-o", out, *EXCERPT_CUTS]
    kill_in(stage, arguments, out, launcher(3), victim)
    assert stage == "gather" or jobs.has_no_result(out)
    done = {name: finished_tasks(out, name) for name in STAGES}

    mpiseq(*arguments, launcher=launcher(ranks_after))
    assert result(out) == result(finished_run(folder, *EXCERPT_CUTS))
    run = run_json(out)
    sample = run["samples"]["S"]
    assert sample["chunks"] >= 20 and sample["regions"] >= 20
    redone = {name: run["stages"].get(name, {"tasks": 0})["tasks"] for name in STAGES}
    assert redone["align"] == sample["chunks"] - done["align"]
    assert redone["call"] == finished_tasks(out, "call") - done["call"]
    assert stage != "gather" or "replay" not in run["stages"]
    assert bool(redone["duplicates"]) != bool(done["duplicates"])
    assert not (out / "work").exists()
    assert not list(out.glob(".*"))


@pytest.mark.quick
def test_a_killed_job_resumes_on_fewer_ranks(small, finished_run, tmp_path):
    out = tmp_path / "out"
    arguments = ["run", *reads_of(small), "-o", out, *CUTS]
    kill_in("sort", arguments, out, jobs.mpich(2))
    mpiseq(*arguments)
    assert "align" not in run_json(out)["stages"]
    assert result(out) == result(finished_run(small, *CUTS))


def test_ranks_share_one_copy_of_the_index(simulated, tmp_path):
    with jobs.running("run", *reads_of(simulated), "-o", tmp_path, *FINE_CUTS, launcher=jobs.mpich(2)) as job:
        wait_until_in("align", tmp_path, job)
        first, second = map(jobs.index_segments, (jobs.ranks_of(job)[0], jobs.ranks_of(job)[1]))
        assert len(first) == 1 and first == second


@pytest.fixture
def own_run(small, finished_run, tmp_path):
    """The arguments and OUT of a finished run, with reads that may be changed."""
    for mate in (1, 2):
        (tmp_path / f"{mate}.fq").write_bytes(gzip.decompress((small / f"reads_{mate}.fq.gz").read_bytes()))
    shutil.copy(small / "ref.fa", tmp_path)
    arguments = [
        "run",
        "-r",
        tmp_path / "ref.fa",
        "-1",
        tmp_path / "1.fq",
        "-2",
        tmp_path / "2.fq",
        "--sample",
        "S",
    ]
    arguments += ["-o", tmp_path / "out"]
    mpiseq(*arguments)
    return arguments, tmp_path / "out"


def stamps(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("S.*")} | {"run": run_json(out)}


def test_a_finished_out_is_left_alone(own_run, tmp_path):
    arguments, out = own_run
    before = stamps(out)
    assert "Nothing to do" in mpiseq(*arguments, "-n", 2, "--memory", "1G").stderr
    (tmp_path / "1.fq").touch()
    assert "Nothing to do" in mpiseq(*arguments).stderr
    checkpoint = out / "checkpoint.jsonl"
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b'"align","0.0"]', b'"align","harm"]'))
    (tmp_path / "1.fq").touch()
    assert "Nothing to do" in mpiseq(*arguments).stderr
    assert stamps(out) == before


def test_changes_are_refused_by_name_until_restart(own_run, tmp_path):
    arguments, out = own_run
    before, first = stamps(out), result(out)
    for option in (["--chunk-bases", "1M"], ["--no-markdup"], ["--region-size", "9k"], ["--max-depth", "9"]):
        message = error_of(*arguments, *option, status=2)
        assert f"{option[0]} was" in message and "--restart" in message

    reads = (tmp_path / "2.fq").read_bytes()
    (tmp_path / "2.fq").write_bytes(reads[:-2] + b"!\n")
    assert "2.fq have changed" in error_of(*arguments, status=2)
    (tmp_path / "2.fq").write_bytes(reads + b"\n")
    assert "size of the FASTQ files" in error_of(*arguments, status=2)
    (tmp_path / "2.fq").write_bytes(reads)
    with (tmp_path / "ref.fa").open("a") as fasta:
        fasta.write(">extra\nACGTACGTAC\n")
    assert "reference" in error_of(*arguments, status=2)
    assert stamps(out) == before

    mpiseq(*arguments, "--no-markdup", "--restart")
    assert result(out)[0] != first[0]
    assert not (out / "S.markdup.txt").exists()


def test_another_tool_version_is_refused(small, tmp_path):
    bwa = tmp_path / "bin" / "bwa"
    bwa.parent.mkdir()
    bwa.write_text("#!/bin/sh\necho 'Version: 0.0.1' >&2\n")
    bwa.chmod(0o755)
    jobs.require("bwa")
    arguments = ["run", *reads_of(small), "-o", tmp_path / "out", "--aligner", "bwa-mem"]
    mpiseq(*arguments)
    message = error_of(*arguments, status=2, env={"PATH": f"{bwa.parent}:{os.environ['PATH']}"})
    assert "the aligner's version was" in message and '"0.0.1"' in message


def test_a_removed_output_is_made_again(own_run):
    arguments, out = own_run
    expected = result(out)
    (out / "S.vcf.gz").unlink()
    assert "S.vcf.gz" in mpiseq(*arguments).stderr
    assert result(out) == expected


def test_files_of_unknown_origin_are_not_overwritten(small, tmp_path):
    (tmp_path / "S.bam").write_text("precious")
    assert "S.bam exists" in error_of("run", *reads_of(small), "-o", tmp_path, status=2)
    assert (tmp_path / "S.bam").read_text() == "precious"


def test_a_second_job_on_the_same_out_is_refused(small, tmp_path):
    os.mkfifo(tmp_path / "never.fq")
    arguments = ["run", "-r", small / "ref.fa", "-1", tmp_path / "never.fq", "-o", tmp_path / "out"]
    with jobs.running(*arguments) as job:
        jobs.wait_for(lambda: "align: started" in jobs.log_of(tmp_path / "out"), job)
        assert "another job is running" in error_of(*arguments, "--restart", "-n", 2, status=2)
        assert job.poll() is None


def test_restart_deletes_nothing_that_it_needs_or_before_it_can_run(own_run, tmp_path):
    arguments, out = own_run
    before = stamps(out)
    for wrong, cause in ("absent.fq", "cannot read"), (tmp_path / "ref.fa", "not FASTQ"):
        assert cause in error_of(*jobs.with_other(arguments, "-2", wrong), "--restart")
    message = error_of(
        "run", "-r", tmp_path / "ref.fa", "--bam", out / "S.bam", "-o", out, "--restart", status=2
    )
    assert "would delete" in message
    damaged = shutil.copy(out / "S.bam", tmp_path / "damaged.bam")
    with damaged.open("r+b") as file:
        file.seek(5000)
        file.write(bytes(100))
    assert "damaged" in error_of("run", "-r", tmp_path / "ref.fa", "--bam", damaged, "-o", out, "--restart")
    assert stamps(out) == before


def test_a_changed_output_is_not_overwritten(own_run):
    arguments, out = own_run
    (out / "S.bam.bai").write_bytes(b"made by samtools")
    assert "Nothing to do" in mpiseq(*arguments).stderr
    (out / "S.vcf.gz").write_bytes(b"annotated")
    assert "has changed since" in error_of(*arguments, status=2)
    assert (out / "S.vcf.gz").read_bytes() == b"annotated"


def test_repaired_input_needs_no_restart(small, finished_run, tmp_path):
    whole = (small / "reads_2.fq.gz").read_bytes()
    (tmp_path / "2.fq.gz").write_bytes(whole[:-5000])
    arguments = ["run", *jobs.with_other(reads_of(small), "-2", tmp_path / "2.fq.gz"), "-o", tmp_path / "out"]
    arguments += ["--chunk-bases", "100k"]
    assert "truncated" in error_of(*arguments)
    aligned = finished_tasks(tmp_path / "out", "align")
    error_of(*arguments, "--phred64")  # No repair, as the first reads show.
    error_of(*arguments, "--chunk-bases", "200k", status=2)
    assert finished_tasks(tmp_path / "out", "align") == aligned > 0
    (tmp_path / "2.fq.gz").write_bytes(whole)
    mpiseq(*arguments)
    assert result(tmp_path / "out") == result(finished_run(small, "--chunk-bases", "100k"))

"""Samples finish one after another."""

import gzip
import os
import signal

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import error_of, mpiseq, reads_of, run_json, variant_lines

NAMES = "ABCDEF"


@pytest.fixture
def cohort(small, tmp_path):
    """On one core, three of these samples make a window."""
    for mate in (1, 2):
        text = gzip.decompress((small / f"reads_{mate}.fq.gz").read_bytes())
        for name in NAMES:
            (tmp_path / f"{name}{mate}.fq").write_bytes(text)
    rows = "".join(f"{name},{name}1.fq,{name}2.fq\n" for name in NAMES)
    (tmp_path / "sheet.csv").write_text(f"sample,fastq_1,fastq_2\n{rows}")
    options = ["--known-sites", small / "known.vcf.gz", "--caller", "haplotype", "--threads", 1]
    return [
        "run",
        "-r",
        small / "ref.fa",
        "--samples",
        tmp_path / "sheet.csv",
        "-o",
        tmp_path / "out",
        *options,
    ]


def as_pipe(path):
    text = path.read_bytes()
    path.unlink()
    os.mkfifo(path)
    return path, text


def test_a_window_is_published_and_freed_before_the_next_is_read(cohort, small, tmp_path):
    out, (held_up, text) = tmp_path / "out", as_pipe(tmp_path / "D1.fq")
    with jobs.running(*cohort) as job:
        jobs.wait_for(lambda: "Window 2 of" in jobs.log_of(out), job)
        assert sorted(path.name for path in out.glob("*.bam")) == ["A.bam", "B.bam", "C.bam"]
        assert len(list((out / "work").iterdir())) == 1  # The known sites.
        jobs.wait_for(lambda: "Window 2 of 3: D" in mpiseq("status", out, status=4).stdout, job)
        held_up.write_bytes(text)
        assert job.wait(jobs.TIMEOUT) == 0
    run = run_json(out)
    assert run["stages"]["align"]["tasks"] == sum(sample["chunks"] for sample in run["samples"].values())
    assert not (out / "work").exists()
    report = (out / "report.html").read_text()
    assert report.count('<g class="stage align">') == 3 and report.count('class="key stage align"') == 1

    mpiseq("run", *reads_of(small), *cohort[-6:], "-o", tmp_path / "alone")
    assert all(variant_lines(out, name) == variant_lines(tmp_path / "alone") for name in NAMES)


def test_a_failed_sample_stops_no_later_window_and_alone_is_done_again(cohort, tmp_path):
    out, whole = tmp_path / "out", (tmp_path / "B2.fq").read_bytes()
    (tmp_path / "B2.fq").write_bytes(whole[:-500])
    assert error_of(*cohort).startswith("B failed")
    assert sorted(path.name[0] for path in out.glob("*.bam")) == list("ACDEF")
    (tmp_path / "B2.fq").write_bytes(whole)
    (tmp_path / "E1.fq").touch()
    mpiseq(*cohort, "-n", 2)
    assert run_json(out)["stages"]["align"]["tasks"] == run_json(out)["samples"]["B"]["chunks"]
    assert variant_lines(out, "B") == variant_lines(out, "A")


def test_a_file_that_vanishes_before_its_window_fails_only_its_sample(cohort, tmp_path):
    held_up, text = as_pipe(tmp_path / "A1.fq")
    with jobs.running(*cohort) as job:
        jobs.wait_for(lambda: "Window 1 of" in jobs.log_of(tmp_path / "out"), job)
        (tmp_path / "C1.fq").unlink()
        held_up.write_bytes(text)
        assert job.wait(jobs.TIMEOUT) == 1 and "C failed" in job.stderr.read()
    assert sorted(path.name[0] for path in (tmp_path / "out").glob("*.bam")) == list("ABDEF")


def test_pipes_are_read_in_the_sheets_order_also_for_a_finished_sample(cohort, tmp_path):
    pipes = dict(as_pipe(tmp_path / f"{name}1.fq") for name in "AB")
    for first, status in (b"no FASTQ\n", 1), (pipes[tmp_path / "A1.fq"], 0):
        with jobs.running(*cohort) as job:
            for pipe, text in (pipes | {tmp_path / "A1.fq": first}).items():
                pipe.write_bytes(text)
            assert job.wait(jobs.TIMEOUT) == status


def test_a_relaunch_reads_a_pipe_that_the_lost_launch_had_not_opened(cohort, tmp_path):
    out, (pipe, text) = tmp_path / "out", as_pipe(tmp_path / "F1.fq")
    with jobs.running(*cohort, "-n", 1) as job:
        jobs.wait_for(lambda: "align: started" in jobs.log_of(out), job)
        os.kill(jobs.ranks_of(job)[0], signal.SIGKILL)
        jobs.wait_for(lambda: ": D to F" in jobs.log_of(out), job)
        pipe.write_bytes(text)
        assert job.wait(jobs.TIMEOUT) == 0
    assert variant_lines(out, "F") == variant_lines(out, "A")

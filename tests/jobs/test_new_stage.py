"""A stage that is written in one module gets its flag, resuming, refusals and upgrades from the engine."""

import subprocess
import sys

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import CUTS, mpiseq, reads_of, records_of, result, run_json

OPTIONS = (*CUTS, "--caller", "haplotype")


def extended(*arguments, status=0, launcher=(), **variables):
    command = [*launcher, sys.executable, "-m", "tests.helpers.new_stage", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=jobs.environment(**variables))
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def run(small, tmp_path):
    return ["run", *reads_of(small), *OPTIONS, "--threads", 1, "-o", tmp_path / "out"]


def tasks_of(out):
    return {name: stage["tasks"] for name, stage in run_json(out)["stages"].items()}


def test_it_has_its_flag_resumes_and_refuses_a_change(run, small, finished_run, tmp_path):
    out, legend = tmp_path / "out", tmp_path / "legend"
    legend.write_text("G: ")
    given = ["--letter", "G", "--legend", legend]
    assert "--letter BASE" in extended("run", "--help")
    assert "as planned" in extended(*run, *given, status=1, FAIL_AT="2")

    assert '--letter was "G" and is now "A"' in extended(*run, *given[2:], status=2)
    legend.write_text("other: ")
    assert "--legend was" in extended(*run, *given, status=2)
    legend.write_text("G: ")
    extended(*run, *given, launcher=jobs.mpich(2))
    bases = "".join(line for line in (small / "ref.fa").read_text().splitlines() if line[0] != ">")
    assert (out / "S.letters.txt").read_text() == f"G: {bases.upper().count('G')}"
    assert tasks_of(out)["letters"] == 1 and "align" not in tasks_of(out)
    assert run_json(out)["options"]["letter"] == "G"
    assert result(out) == result(finished_run(small, *OPTIONS))
    assert "would delete" in extended(*run, "--legend", out / "S.letters.txt", "--restart", status=2)


def test_a_new_revision_is_redone_unless_the_sample_is_finished(run, tmp_path):
    extended(*run, status=1, FAIL_AT="2")
    assert "upgrade has changed the letters stage" in extended(*run, REVISION="2")
    assert tasks_of(tmp_path / "out")["letters"] == 3 and "align" not in tasks_of(tmp_path / "out")
    assert "Nothing to do" in extended(*run, REVISION="3")


def test_a_sample_that_finished_before_the_stage_existed_stays_finished(run):
    mpiseq(*run)
    assert "--letter was" in extended(*run, "--letter", "G", status=2)
    assert "Nothing to do" in extended(*run)


def test_steps_see_every_read_and_change_the_records(run, tmp_path):
    extended(*run, "--flag", 512)
    out = tmp_path / "out"
    seen = sum(map(int, (out / "logs" / "reads").read_text().split()))
    assert seen == run_json(out)["samples"]["S"]["counts"]["reads"]
    assert {record.is_qcfail for record in records_of(out / "S.bam")} == {True}


def test_a_revised_step_of_the_call_stage_sorts_again_for_its_padding(run, small, finished_run, tmp_path):
    extended(*run, status=1, NO_PADDING="1")
    assert "upgrade has changed the sort stage" in extended(*run)
    assert result(tmp_path / "out") == result(finished_run(small, *OPTIONS))

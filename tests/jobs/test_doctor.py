"""`mpiseq doctor`."""

import os
import re

import pytest

from tests.helpers.jobs import mpich, mpiseq, open_mpi
from tests.helpers.support import require


def doctor(*arguments, **options):
    """The report, and each topic's verdict."""
    done = mpiseq("doctor", *arguments, **options)
    assert "Traceback" not in done.stderr and "BAD TERMINATION" not in done.stdout
    rows = re.findall(r"^  (\w+) +(\S+(?: memory)?)  ", done.stdout, re.MULTILINE)
    return done.stdout, {topic: verdict for verdict, topic in rows}


def test_a_sound_machine_passes(tmp_path):
    require("bwa")
    require("blastn")
    report, verdicts = doctor("-o", tmp_path / "new", "--aligner", "bwa-mem")
    assert [verdicts[topic] for topic in ("MPI", "launcher", "libraries", "bwa")] == ["ok"] * 4
    assert {"binding", "memory", "OUT", "scratch", "shared memory"} < verdicts.keys()
    assert re.search(r"bwa +0\.7", report) and re.search(r"ok +BLAST\+ +2\.\d+\.\d", report)
    assert not list(tmp_path.iterdir())


def test_everything_else_is_checked_when_mpi_cannot_be_loaded(tmp_path):
    (tmp_path / "file").touch()
    arguments = ["-n", 2, "--caller", "gatk", "--blast", "--scratch", tmp_path / "file" / "scratch"]
    report, verdicts = doctor(*arguments, env={"MPI4PY_LIBMPI": "absent.so", "PATH": str(tmp_path)}, status=1)
    assert [topic for topic, verdict in verdicts.items() if verdict == "problem"] == [
        "MPI",
        "scratch",
        "gatk",
        "BLAST+",
    ]
    assert "pip install mpich" in report
    assert verdicts["bwa"] == "note"


def test_with_n_the_ranks_report_and_warnings_do_not_fail():
    report, verdicts = doctor("-n", 2, "--memory", "100T")
    assert "one world, of size 2" in report
    assert verdicts["memory"] == "warning"


def test_the_binding_of_open_mpi_is_noticed():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core cannot show binding")
    report, verdicts = doctor(launcher=[*open_mpi(1), "--bind-to", "hwthread"])
    assert verdicts["binding"] == "warning" and "--bind-to none" in report


def test_a_launcher_of_another_mpi_is_a_problem():
    require("mpiexec.openmpi")
    report, verdicts = doctor(launcher=mpich(2), env={"MPI4PY_LIBMPI": "libmpi.so.40"}, status=1)
    assert verdicts["MPI"] == "problem" and report.count("does not match") == 1

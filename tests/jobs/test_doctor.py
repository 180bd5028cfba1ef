"""`mpiseq doctor`, and the checks before every job."""

import os
import re
from pathlib import Path

import pytest

from mpiseq.system.checks import RankView, check_hosts, warnings_for_job
from mpiseq.system.folders import Disk
from tests.helpers.jobs import mpich, mpiseq, open_mpi
from tests.helpers.support import require

GIB = 1 << 30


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


def disk(free=500 * GIB, size=1000 * GIB, filesystem="xfs"):
    return Disk(Path("/data"), True, free, size, filesystem)


def job_warnings(threads=None, memory=None, **changes):
    """For two hosts with two ranks each."""
    cores = set(range(8))
    view = RankView("", cores, cores, None, 16 * GIB, disk(), disk(), True, disk())._replace(**changes)
    return warnings_for_job(check_hosts([view._replace(host=host) for host in "aabb"], threads, memory))


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"threads": 8, "memory": 8 * GIB},
        {"out": disk(free=200 * GIB, size=1 << 50)},
        {"out": disk(free=0, size=0)},
        {"shared_memory": disk(free=1 << 20)},
        {"scratch": disk(filesystem="tmpfs"), "scratch_is_chosen": False},
    ],
)
def test_a_job_is_not_warned_needlessly(case):
    assert job_warnings(**case) == []


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ({"threads": 4, "cores": {0}}, "only 1 core, but --threads is 4"),
        ({"cores": {0, 1}}, "bound the ranks to 2 of 8 cores"),
        ({"memory": 9 * GIB}, "may take 18.0 GiB, but the limit is 16.0 GiB"),
        ({"threads": 8, "memory": GIB}, "--memory is below 2.0 GiB"),
        ({"out": disk(free=10 * GIB)}, "10.0 GiB free"),
        ({"scratch": disk(filesystem="tmpfs")}, "is in memory"),
    ],
)
def test_a_job_is_warned_once_for_all_hosts(case, text):
    (warning,) = job_warnings(**case)
    assert text in warning and warning.startswith("on a, ") and "(likewise on b)" in warning

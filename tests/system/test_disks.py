"""Jobs on a file system of their own: a small OUT, or /dev/shm."""

import os
import signal
import subprocess
from dataclasses import asdict

import pytest

from mpiseq.engine.monitoring.status import Status, read_status
from mpiseq.errors import Stopped
from tests.helpers import jobs
from tests.helpers import stopping as fixtures
from tests.helpers.jobs import error_of, mpiseq, reads_of, result
from tests.helpers.stopping import wait_until_in
from tests.helpers.support import require

expected, arguments = fixtures.expected, fixtures.arguments


@pytest.fixture
def own_shm(tmp_path):
    """A folder, and the words that run a command with it as /dev/shm. Other tests' jobs use the real one."""
    if os.geteuid():
        pytest.skip("only root can make a mount namespace")
    folder = tmp_path / "shm"
    folder.mkdir()
    return folder, [
        require("unshare"),
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /dev/shm && exec "$@"',
        folder,
    ]


@pytest.mark.parametrize(
    ("number", "stage", "launcher", "options"),
    [
        (signal.SIGTERM, "align", lambda: (), ["-n", 2, "--aligner", "bwa-mem"]),
        (signal.SIGINT, "call", lambda: (), []),
        (signal.SIGUSR1, "call", lambda: jobs.open_mpi(2), []),
    ],
)
def test_a_stop_leaves_nothing_behind_and_is_resumable(
    number, stage, launcher, options, simulated, own_shm, tmp_path
):
    require("bwa")
    out, scratch, (shm, enter) = tmp_path / "out", tmp_path / "scratch", own_shm
    arguments = [
        "run",
        *reads_of(simulated),
        "--chunk-bases",
        "300k",
        "--region-size",
        "10k",
        "-o",
        out,
        *options,
    ]
    with jobs.running(*arguments, "--scratch", scratch, launcher=[*enter, *launcher()]) as job:
        wait_until_in(stage, out, job)
        processes = jobs.descendants(job.pid)
        job.send_signal(number)
        assert job.wait(jobs.TIMEOUT) == 75
    jobs.wait_for(lambda: not any(map(jobs.is_alive, processes)))
    assert not list(shm.iterdir()) and jobs.has_no_result(out)
    assert [path.name for path in scratch.iterdir()] == [f"mpiseq-copies-{os.getuid()}"]
    assert read_status(out).state == "stopped"
    mpiseq(*arguments)
    assert read_status(out).state == "complete"


def test_a_later_job_reclaims_the_index_of_a_killed_one(small, own_shm, tmp_path):
    require("bwa")
    out, (shm, enter) = tmp_path / "out", own_shm
    arguments = ["run", *reads_of(small), "-o", out, "--aligner", "bwa-mem", "--chunk-bases", "50k"]
    with jobs.running(*arguments, launcher=[*enter, *jobs.mpich(2)]) as job:
        wait_until_in("align", out, job)
    (segment,) = shm.glob("bwaidx-mpiseq-*")
    mpiseq(*arguments, "-n", 2, launcher=enter)
    assert not segment.exists()


@pytest.fixture
def small_disk(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", out]).returncode:
        pytest.skip("mounting a small file system needs root")
    yield out
    subprocess.run(["umount", "--lazy", out], check=True)


def test_a_full_disk_is_named_and_resumable(arguments, expected, small_disk):
    message = error_of(*arguments, "-n", 2, status=75)
    assert message.startswith("the disk is full") and f"free in {small_disk}" in message
    assert jobs.has_no_result(small_disk) and read_status(small_disk).state == "stopped"
    subprocess.run(["mount", "-o", "remount,size=200m", small_disk], check=True)
    mpiseq(*arguments, "-n", 2)
    assert result(small_disk) == expected


def test_the_last_status_is_saved_while_other_ranks_take_all_free_space(small_disk, monkeypatch):
    def fill_disk_and_describe(status):
        with pytest.raises(OSError, match="No space"), (small_disk / "chunk").open("ab") as chunk:
            chunk.write(bytes(4 << 20))
        return asdict(status)

    (small_disk / "logs").mkdir()
    status = Status("a", [], 0, None, heartbeat_timeout=120, started=0)
    status.save(small_disk)
    monkeypatch.setattr("mpiseq.engine.monitoring.status.asdict", fill_disk_and_describe)
    status.end(Stopped("the disk is full"))
    status.save(small_disk)
    assert read_status(small_disk) == status

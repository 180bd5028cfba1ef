"""status and delete on running jobs, without Slurm."""

import json
import os
import signal
from pathlib import Path

import pytest

from mpiseq.engine.monitoring.status import read_status
from tests.helpers import jobs
from tests.helpers.jobs import CUTS, mpiseq, reads_of, result


def test_waiting_outlasts_a_lost_launch_and_counts_all_launches(small, finished_run, tmp_path):
    undisturbed = finished_run(small, *CUTS)
    with jobs.running("run", *reads_of(small), *CUTS, "-o", tmp_path, "-n", 2) as job:
        jobs.wait_for(lambda: jobs.finished_tasks(tmp_path, "align") >= 2, job)
        os.kill(read_status(tmp_path).root_pid, signal.SIGKILL)
        view = json.loads(mpiseq("status", tmp_path, "--wait", "--json").stdout)
    tasks = {stage["name"]: stage["tasks"] for stage in view["stages"]}
    assert view["state"] == "complete" and tasks["align"] == jobs.finished_tasks(undisturbed, "align")


@pytest.mark.parametrize("stage", ["align", "call"])
def test_delete_stops_the_job_and_the_same_command_still_works(small, finished_run, tmp_path, stage):
    command = ["run", *reads_of(small), *CUTS, "-o", tmp_path]
    with jobs.running(*command, "-n", 1) as job:
        jobs.wait_for(lambda: jobs.finished_tasks(tmp_path, stage), job)
        root = read_status(tmp_path).root_pid
        os.kill(root, signal.SIGSTOP)  # Or the job might finish first.
        (tmp_path / "work" / "notes.txt").write_text("mine")
        (tmp_path / ".S.bam.partial").write_text("half")
        with jobs.running("delete", tmp_path) as deleting:
            jobs.wait_for(lambda: has_pending_signal(root), deleting)
            os.kill(root, signal.SIGCONT)
            assert deleting.wait(jobs.TIMEOUT) == 0, deleting.stderr.read()
        assert job.wait(jobs.TIMEOUT) == 75
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["notes.txt"]
    assert not (tmp_path / ".S.bam.partial").exists()
    assert mpiseq("status", tmp_path, status=75).stdout.startswith("stopped")

    mpiseq(*command)
    mpiseq("delete", tmp_path)
    assert result(tmp_path) == result(finished_run(small, *CUTS))
    assert "Nothing to do" in mpiseq(*command).stderr


def has_pending_signal(pid):
    pending = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(pending, 16) >> (signal.SIGUSR1 - 1) & 1

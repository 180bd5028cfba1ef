"""status and delete without Slurm."""

import json
import os
import signal
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from mpiseq.engine.monitoring.status import RunningTask, StageStatus, Status, read_status
from mpiseq.launch.survey import survey
from tests.helpers import jobs
from tests.helpers.jobs import error_of, mpiseq, reads_of, result
from tests.jobs.test_faults import CUTS


def write_status(out, silence=0, **fields):
    fields = {"hosts": [], "root_pid": 0, **fields}
    status = Status("a", slurm_job=None, heartbeat_timeout=120, started=0, **fields)
    status.updated = time.time() - silence
    (out / "logs").mkdir(exist_ok=True)
    (out / "logs" / "status.json").write_text(json.dumps(asdict(status)))


@pytest.mark.parametrize(
    ("written", "silence", "state", "is_final"),
    [
        ("running", 5, "running", False),
        ("running", 250, "lost", False),
        ("running", 1000, "lost", True),
        ("interrupted", 0, "lost", False),
        ("stopped", 0, "stopped", True),
        ("failed", 1000, "failed", True),
    ],
)
def test_silence_is_loss_but_leaves_time_for_a_relaunch(tmp_path, written, silence, state, is_final):
    write_status(tmp_path, silence, state=written)
    found = survey(tmp_path)
    assert (found.state, found.is_final) == (state, is_final)


def test_stragglers_failures_and_time_left_are_shown(tmp_path):
    tasks = [RunningTask("S slow", 3, 95), RunningTask("S usual", 1, 12)]
    stages = [StageStatus("align", False, 7, 0.25, 100, 300, 2, tasks, 10)]
    write_status(tmp_path, stages=stages, failures=["bwa was killed"])
    text = mpiseq("status", tmp_path, status=4).stdout
    assert ["align", "7", "2", "25%", "0:05:00"] in map(str.split, text.splitlines())
    assert "S slow on rank 3, for 0:01:35" in text and "usual" not in text and "bwa was killed" in text
    write_status(tmp_path, 1000, stages=stages)
    assert "straggler" not in mpiseq("status", tmp_path, status=5).stdout


def test_waiting_outlasts_a_lost_launch_and_counts_all_launches(simulated, finished_run, tmp_path):
    undisturbed = finished_run(simulated, *CUTS)
    with jobs.running("run", *reads_of(simulated), *CUTS, "-o", tmp_path, "-n", 2) as job:
        jobs.wait_for(lambda: len(jobs.finished_tasks(tmp_path, "align")) >= 2, job)
        os.kill(read_status(tmp_path).root_pid, signal.SIGKILL)
        view = json.loads(mpiseq("status", tmp_path, "--wait", "--json").stdout)
    tasks = {stage["name"]: stage["tasks"] for stage in view["stages"]}
    assert view["state"] == "complete" and tasks["align"] == len(jobs.finished_tasks(undisturbed, "align"))


@pytest.mark.parametrize("stage", ["align", "call"])
def test_delete_stops_the_job_and_the_same_command_still_works(simulated, finished_run, tmp_path, stage):
    command = ["run", *reads_of(simulated), *CUTS, "-o", tmp_path]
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
    assert result(tmp_path) == result(finished_run(simulated, *CUTS))
    assert "Nothing to do" in mpiseq(*command).stderr


def has_pending_signal(pid):
    pending = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(pending, 16) >> (signal.SIGUSR1 - 1) & 1


def test_delete_spares_a_process_that_only_has_the_jobs_number(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        write_status(tmp_path, root_pid=bystander.pid)
        mpiseq("delete", tmp_path)
    assert bystander.returncode == 0


def test_delete_refuses_a_job_on_another_host(tmp_path):
    write_status(tmp_path, hosts=["elsewhere"])
    assert "running on elsewhere" in error_of("delete", tmp_path, status=2)


@pytest.mark.parametrize("command", ["status", "delete"])
def test_another_folder_is_refused(tmp_path, command):
    (tmp_path / "work" / "0123456789ab").mkdir(parents=True)
    (tmp_path / "checkpoint.jsonl").write_text('{"epoch": 1}\n')
    assert "not the output folder" in error_of(command, tmp_path, status=2)
    assert (tmp_path / "work" / "0123456789ab").exists()

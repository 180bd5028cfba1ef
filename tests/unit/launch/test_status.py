"""status and delete on the traces of a job."""

import json
import subprocess
import time
from dataclasses import asdict

import pytest

from mpiseq.engine.monitoring.status import RunningTask, StageStatus, Status
from mpiseq.errors import UsageError
from mpiseq.launch.survey import survey
from tests.helpers.jobs import in_process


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


def test_stragglers_failures_and_time_left_are_shown(tmp_path, capsys):
    tasks = [RunningTask("S slow", 3, 95), RunningTask("S usual", 1, 12)]
    stages = [StageStatus("align", False, 7, 0.25, 100, 300, 2, tasks, 10)]
    write_status(tmp_path, stages=stages, failures=["bwa was killed"])
    assert in_process("status", tmp_path) == 4
    text = capsys.readouterr().out
    assert ["align", "7", "2", "25%", "0:05:00"] in map(str.split, text.splitlines())
    assert "S slow on rank 3, for 0:01:35" in text and "usual" not in text and "bwa was killed" in text
    write_status(tmp_path, 1000, stages=stages)
    assert in_process("status", tmp_path) == 5
    assert "straggler" not in capsys.readouterr().out


def test_delete_spares_a_process_that_only_has_the_jobs_number(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        write_status(tmp_path, root_pid=bystander.pid)
        assert in_process("delete", tmp_path) == 0
    assert bystander.returncode == 0


def test_delete_refuses_a_job_on_another_host(tmp_path):
    write_status(tmp_path, hosts=["elsewhere"])
    with pytest.raises(UsageError, match="running on elsewhere"):
        in_process("delete", tmp_path)


@pytest.mark.parametrize("command", ["status", "delete"])
def test_another_folder_is_refused(tmp_path, command):
    (tmp_path / "work" / "0123456789ab").mkdir(parents=True)
    (tmp_path / "checkpoint.jsonl").write_text('{"epoch": 1}\n')
    with pytest.raises(UsageError, match="not the output folder"):
        in_process(command, tmp_path)
    assert (tmp_path / "work" / "0123456789ab").exists()

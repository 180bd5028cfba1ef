"""Random histories of `submit` on a real Slurm. MPISEQ_TEST_HISTORIES asks for more seeds."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from mpiseq.engine.monitoring.status import read_status
from tests.helpers import forking, jobs
from tests.helpers import slurm as fixtures
from tests.helpers.histories import SEEDS, History
from tests.helpers.history_commands import Run

slurm, cluster = fixtures.slurm, fixtures.cluster


class SubmittedHistory(History):
    failing_codes = (1, 2)
    """Nobody sees a batch job being refused, so that counts as failed."""

    def __init__(self, slurm, command, seed):
        super().__init__(command, seed)
        self.slurm = slurm

    def mpiseq(self, *words):
        options = {"cwd": self.command.folder, "env": jobs.environment(), "timeout": jobs.TIMEOUT}
        done = forking.run(self.slurm.enter, jobs.MPISEQ, list(map(str, words)), **options)
        self.calls.append((*map(str, words), done.returncode, done.stdout[:300], done.stderr[-300:]))
        assert "Traceback" not in done.stderr
        return done

    def run(self, words, stop=None):
        if words[0] == "delete":
            return self.mpiseq(*words).returncode
        submitted = self.mpiseq("submit", "-n", 1, "--requeues", 0, "--", *words)
        if submitted.returncode:
            return submitted.returncode
        job = submitted.stdout.strip()
        if stop:
            self.interrupt(job, stop)
        self.slurm.wait_for(job, "COMPLETED", "FAILED", "CANCELLED")
        state, code = self.slurm.field(job, "State"), int(self.slurm.field(job, "exit_code")) >> 8
        self.calls.append((stop, state, code, self.log(job)[-600:]))
        assert "unexpected" not in self.log(job) and "Traceback" not in self.log(job)
        return -stop if stop and state != "COMPLETED" else code

    def log(self, job):
        path = self.out / "logs" / f"slurm-{job}.log"
        return path.read_text() if path.exists() else ""

    def interrupt(self, job, stop):
        """Cancel the job or kill its rank: in the queue, or a moment after one of its first lines."""
        lines = self.rng.randint(0 if stop == signal.SIGTERM else 1, 4)
        jobs.wait_for(
            lambda: self.log(job).count("\n") >= lines or not self.slurm.run("squeue", "--noheader")
        )
        time.sleep(self.rng.random() ** 3 / 4)
        status = read_status(self.out)
        if stop == signal.SIGKILL and status and (status.slurm_job, status.state) == (job, "running"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(status.root_pid, stop)
        else:
            subprocess.run([*self.slurm.enter, "scancel", job], capture_output=True)  # It may have ended.

    def status(self):
        code = self.mpiseq("status", self.out).returncode
        return None if code == 2 else code


@pytest.mark.parametrize("seed", SEEDS)
def test_finished_work_is_never_lost_unasked_and_status_is_true(slurm, seed, small, tmp_path):
    SubmittedHistory(slurm, Run(tmp_path, small), f"submit {seed}").play()

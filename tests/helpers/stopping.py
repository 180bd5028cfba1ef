"""Stopping a job in the midst of a stage."""

import os
import shutil
import signal

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import CUTS, finished_tasks, reads_of, result

STAGES = ["align", "duplicates", "sort", "call", "gather"]


def wait_until_in(stage, out, job):
    """Returns once the stage has started and, if it has many tasks, finished some."""
    jobs.wait_for(lambda: f"{stage}: started" in jobs.log_of(out), job)
    if saved_as := {"align": "align", "count": "sort", "call": "call"}.get(stage):
        jobs.wait_for(lambda: finished_tasks(out, saved_as) >= 3, job)


def kill_in(stage, arguments, out, launcher, victim=1):
    """Try until the kill lands inside the stage: the shortest take only milliseconds."""
    for _ in range(20):
        shutil.rmtree(out, ignore_errors=True)
        with jobs.running(*arguments, launcher=launcher) as job:
            jobs.wait_for(lambda: "align: started" in jobs.log_of(out), job)
            ranks = jobs.ranks_of(job)
            wait_until_in(stage, out, job)
            os.kill(ranks[victim], signal.SIGKILL)
            processes = jobs.descendants(job.pid)
            job.wait(jobs.TIMEOUT)
        jobs.wait_for(lambda: not any(map(jobs.is_alive, processes)))  # noqa: B023
        if f"{stage}: done" not in jobs.log_of(out) and not finished_tasks(out, "gather"):
            return
    pytest.fail(f"no kill landed in {stage}")


@pytest.fixture
def expected(small, finished_run):
    return result(finished_run(small, *CUTS))


@pytest.fixture
def arguments(small, tmp_path):
    return ["run", *reads_of(small), *CUTS, "-o", tmp_path / "out"]

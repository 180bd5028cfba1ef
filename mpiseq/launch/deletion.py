"""Ending the job in an OUT, and removing what it keeps only for resuming."""

import contextlib
import os
import shutil
import signal
import socket
import time
from dataclasses import replace
from pathlib import Path

from mpiseq.engine.checkpoint import FILE_NAME, SECONDS_TO_WAIT_FOR_LOCK, Checkpoint
from mpiseq.engine.monitoring.status import note_stop, read_status
from mpiseq.errors import MpiseqError, Signalled, UsageError
from mpiseq.launch import slurm
from mpiseq.launch.survey import survey
from mpiseq.system.files import partial_path
from mpiseq.system.stragglers import writes_to

_SECONDS_TO_END = 120
_STORE_FOLDER = "[0-9a-f]" * 12


def end_job(out: Path) -> str | None:
    """Returns what was ended, if anything was."""
    found = survey(out)
    status = found.status
    is_submitted = any(job.name == slurm.job_name(out) for job in found.slurm_jobs)
    # Sooner than cancelling an allocation that the user may be working in.
    if status and not is_submitted and _holds(status.root_pid, out):
        note_stop(out, status.launch, "`mpiseq delete`")
        with contextlib.suppress(ProcessLookupError):
            os.kill(status.root_pid, signal.SIGUSR1)
        deadline = time.monotonic() + _SECONDS_TO_END
        while _holds(status.root_pid, out) and time.monotonic() < deadline:
            time.sleep(0.1)
        return f"Stopped the job of process {status.root_pid}."
    if found.slurm_error and not found.is_final:
        raise MpiseqError(f"nothing was removed, as Slurm may still run the job: {found.slurm_error}")
    if found.slurm_jobs:
        return _cancel(out, [job.id for job in found.slurm_jobs])
    if status and found.state == "running" and status.hosts[:1] not in ([], [socket.gethostname()]):
        raise UsageError(f"the job in {out} is running on {status.hosts[0]}. Run `mpiseq delete` there.")
    return None


def remove_intermediates(out: Path) -> int:
    """Returns their bytes. The checkpoint stays, as it vouches for the results; a job redoes what is gone."""
    if not (out / FILE_NAME).exists():
        return 0
    with contextlib.closing(Checkpoint(out, SECONDS_TO_WAIT_FOR_LOCK)):
        if (status := read_status(out)) and status.state == "running":  # It was killed, or it would hold OUT.
            status.end(Signalled("`mpiseq delete`"))
            status.save(out)
        work = out / "work"
        folders = [path for path in work.glob(_STORE_FOLDER) if path.is_dir() and not path.is_symlink()]
        partials = [path for path in out.glob(partial_path(Path("*")).name) if path.is_file()]
        stored = [path for folder in folders for path in folder.iterdir()]
        size = sum(path.lstat().st_size for path in (*stored, *partials))
        for folder in folders:
            shutil.rmtree(folder)
        for path in partials:
            path.unlink()
        with contextlib.suppress(OSError):  # It may hold the user's own files.
            work.rmdir()
    return size


def _cancel(out: Path, numbers: list[str]) -> str:
    slurm.cancel(numbers[::-1])
    deadline = time.monotonic() + _SECONDS_TO_END
    while slurm.queued_jobs(out, numbers[-1]):
        if time.monotonic() > deadline:
            raise MpiseqError(f"Slurm job {numbers[-1]} is cancelled, but has not ended. Try again later.")
        time.sleep(1)
    if submission := slurm.read_submission(out):
        with contextlib.suppress(OSError):  # A full disk is a reason to go on.
            replace(submission, cancelled=True).save(out)
    return f"Cancelled Slurm job {' and '.join(numbers)}."


def _holds(pid: int, out: Path) -> bool:
    """Its number alone may have been reused."""
    return writes_to(Path("/proc", str(pid)), out / FILE_NAME)

"""A rank's life: start MPI, run a workflow, and end with one message and one exit status."""

import contextlib
import faulthandler
import os
import sys
from collections.abc import Callable
from typing import NoReturn, TextIO

from mpiseq.engine.job import Job, JobOptions
from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Progress
from mpiseq.engine.world import Halted, RanksLost, World
from mpiseq.errors import Interrupted, MpiseqError, Signalled
from mpiseq.system import children, launch

# Unlike any status of a job that ended in good order, so that -n launches again.
_LOST_STATUS = 70


def run_job(options: JobOptions, workflow: Callable[[Job], None]) -> NoReturn:
    world = World(options.heartbeat_timeout)
    monitor = Monitor(Progress(_user_stream() if world.is_root else None))
    world.on_attend = monitor.save_when_due
    try:
        with contextlib.ExitStack() as cleanup:
            try:
                status, error = _run(world, options, monitor, cleanup, workflow)
            finally:
                children.kill_all()
        sys.stdout.flush()
        world.settle(status)
    except BaseException as unexplained:
        lost = world.explain(unexplained)
        if monitor.is_running:
            _report(monitor, lost, options.debug)
        print(lost.trace, file=sys.stderr, flush=True)
        world.abort(_LOST_STATUS if launch.is_rank() else lost.exit_status)
    if isinstance(error, Signalled):  # Every rank has answered, so the signal did not follow a death.
        _report(monitor, error, options.debug)
    world.leave(status)


def _run(
    world: World,
    options: JobOptions,
    monitor: Monitor,
    cleanup: contextlib.ExitStack,
    workflow: Callable[[Job], None],
) -> tuple[int, MpiseqError | None]:
    """The exit status that the ranks agree on and, on the root, its cause. Raises if they cannot agree."""
    try:
        job = Job(world, options, monitor, cleanup)
        _send_stderr_to_log(job)
        workflow(job)
        _raise_failures(job)
        world.barrier()
    except Halted as halt:
        return halt.exit_status, None
    except BaseException as unexplained:
        error = world.explain(unexplained)
        if isinstance(error, RanksLost):
            raise error from None
        if not world.is_root:
            return world.fail(error), None
        if not isinstance(error, Signalled):
            _report(monitor, error, options.debug)
        world.halt_others(error.exit_status)
        return error.exit_status, error
    monitor.end(None)
    return 0, None


def _report(monitor: Monitor, error: MpiseqError, debug: bool) -> None:
    monitor.end(error)
    monitor.progress.say(_message(error, debug))


def _message(error: MpiseqError, debug: bool) -> str:
    # With -n, a new launch follows.
    kind = "warning" if isinstance(error, Interrupted) and launch.is_rank() else "error"
    return f"{error.trace if debug else ''}mpiseq: {kind}: {error}"


def _user_stream() -> TextIO:
    """The terminal that `-n` was typed in, or standard error before it goes to the log."""
    with contextlib.suppress(OSError):
        return open(os.open(launch.terminal(), os.O_WRONLY | os.O_NOCTTY), "w")
    return open(os.dup(sys.stderr.fileno()), "w", errors="backslashreplace")


def _send_stderr_to_log(job: Job) -> None:
    """The aligner and htslib write straight to that descriptor."""
    with (job.out / "logs" / f"rank-{job.world.rank}.log").open("ab") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    faulthandler.enable()


def _raise_failures(job: Job) -> None:
    if job.failures:
        causes = (f"{group}: {error}" for group, error in sorted(job.failures.items()))
        raise MpiseqError("\n  ".join([f"{', '.join(sorted(job.failures))} failed:", *causes]))

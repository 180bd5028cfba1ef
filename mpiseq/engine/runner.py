"""A rank's life: start MPI, run a workflow, and end with one message and one exit status."""

import contextlib
import faulthandler
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

from mpiseq.engine.checkpoint import SECONDS_TO_WAIT_FOR_LOCK, Checkpoint
from mpiseq.engine.driver import Driver
from mpiseq.engine.job import Job
from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Progress
from mpiseq.engine.options import JobOptions
from mpiseq.engine.world import Halted, RanksLost, World
from mpiseq.errors import Interrupted, MpiseqError, ResourceError, Signalled
from mpiseq.system import children, launch

# Unlike any status of a job that ended in good order, so that -n launches again.
_LOST_STATUS = 70


def run_job(
    out: Path, options: JobOptions, workflow: Callable[[Driver], None], debug: bool = False
) -> NoReturn:
    world = World(options.heartbeat_timeout)
    monitor = Monitor(Progress(_user_stream() if world.is_root else None))
    world.on_attend = monitor.save_when_due
    try:
        with contextlib.ExitStack() as cleanup:
            try:
                status, error = _run(
                    world, monitor, debug, partial(_work, world, out, options, monitor, cleanup, workflow)
                )
            finally:
                children.kill_all()
        sys.stdout.flush()
        world.settle(status)
    except BaseException as unexplained:
        lost = world.explain(unexplained)
        if monitor.is_running:
            _report(monitor, lost, debug)
        print(lost.trace, file=sys.stderr, flush=True)
        world.abort(_LOST_STATUS if launch.is_rank() else lost.exit_status)
    if isinstance(error, Signalled):  # Every rank has answered, so the signal did not follow a death.
        _report(monitor, error, debug)
    world.leave(status)


def _work(
    world: World,
    out: Path,
    options: JobOptions,
    monitor: Monitor,
    cleanup: contextlib.ExitStack,
    workflow: Callable[[Driver], None],
) -> None:
    checkpoint = _claim_out(world, out, options, monitor) if world.is_root else None
    driver = Driver(Job(world, out, options, monitor, cleanup), checkpoint)
    # The aligner and htslib write straight to that descriptor.
    with (out / "logs" / f"rank-{world.rank}.log").open("ab") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    faulthandler.enable()
    workflow(driver)
    if driver.failures:
        causes = (f"{group}: {error}" for group, error in sorted(driver.failures.items()))
        raise MpiseqError("\n  ".join([f"{', '.join(sorted(driver.failures))} failed:", *causes]))
    world.barrier()


def _claim_out(world: World, out: Path, options: JobOptions, monitor: Monitor) -> Checkpoint:
    started = time.time()
    try:
        (out / "logs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ResourceError(f"cannot use {out} as the output folder: {error.strerror}.") from error
    # A lost node's lock lasts until the file server gives up on it.
    patience = options.heartbeat_timeout * 0.9 if launch.is_relaunch() else SECONDS_TO_WAIT_FOR_LOCK
    with ThreadPoolExecutor(1) as loader:  # A long checkpoint must not keep the heart from beating.
        checkpoint = world.wait(loader.submit(Checkpoint, out, patience))
    monitor.progress.log_to((out / "logs" / "mpiseq.log").open("a", errors="backslashreplace"))
    monitor.begin(out, launch.launch_name(), started, options.heartbeat_timeout)
    return checkpoint


def _run(
    world: World, monitor: Monitor, debug: bool, work: Callable[[], None]
) -> tuple[int, MpiseqError | None]:
    """The exit status that the ranks agree on and, on the root, its cause. Raises if they cannot agree."""
    try:
        work()
    except Halted as halt:
        return halt.exit_status, None
    except BaseException as unexplained:
        error = world.explain(unexplained)
        if isinstance(error, RanksLost):
            raise error from None
        if not world.is_root:
            return world.fail(error), None
        if not isinstance(error, Signalled):
            _report(monitor, error, debug)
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

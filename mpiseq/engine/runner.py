"""A rank's life: start MPI, run a workflow, and end with one message and one exit status."""

import contextlib
import faulthandler
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn, TextIO

from mpiseq.engine.checkpoint import SECONDS_TO_WAIT_FOR_LOCK, Checkpoint
from mpiseq.engine.driver import Driver
from mpiseq.engine.job import Job
from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Progress
from mpiseq.engine.monitoring.status import noted_stop
from mpiseq.engine.options import JobOptions
from mpiseq.engine.tasks import Endings
from mpiseq.engine.world import Halted, RanksLost, World
from mpiseq.errors import Interrupted, MpiseqError, ResourceError, Signalled
from mpiseq.system import children, launch, streams

# Unlike any status of a job that ended in good order, so that -n launches again.
_LOST_STATUS = 70

Workflow = Callable[[Driver], None]
ReportFailure = Callable[[MpiseqError, History, Endings], None]


def run_job(
    out: Path,
    options: JobOptions,
    workflow: Workflow,
    report_failure: ReportFailure = lambda *_: None,
    debug: bool = False,
) -> NoReturn:
    _Rank(out, options, report_failure, debug).live(workflow)


class _Rank:
    def __init__(self, out: Path, options: JobOptions, report_failure: ReportFailure, debug: bool) -> None:
        self._out, self._options, self._report_failure, self._debug = out, options, report_failure, debug
        self._world = World(options.heartbeat_timeout, [out, options.scratch or Path(tempfile.gettempdir())])
        self._monitor = Monitor(Progress(_user_stream() if self._world.is_root else None))
        self._world.on_attend = self._monitor.save_when_due
        self._checkpoint: Checkpoint | None = None
        self._driver: Driver | None = None

    def live(self, workflow: Workflow) -> NoReturn:
        world = self._world
        try:
            with contextlib.ExitStack() as cleanup:
                try:
                    status, error = self._run(workflow, cleanup)
                finally:
                    children.kill_all()
            sys.stdout.flush()
            world.settle(status)
        except BaseException as unexplained:
            lost = world.explain(unexplained)
            if self._monitor.is_running:
                self._tell(lost)
            print(lost.trace, file=sys.stderr, flush=True)
            world.abort(_LOST_STATUS if launch.is_rank() else lost.exit_status)
        if isinstance(error, Signalled):  # Every rank has answered, so the signal did not follow a death.
            self._tell(noted_stop(self._out, self._monitor.launch[0]) or error)
        if self._checkpoint:
            with contextlib.suppress(OSError):  # The job has ended on it already.
                self._checkpoint.close()
        world.leave(status)

    def _run(self, workflow: Workflow, cleanup: contextlib.ExitStack) -> tuple[int, MpiseqError | None]:
        """The exit status that the ranks agree on and, on the root, its cause. Raises if they cannot agree."""
        world = self._world
        try:
            self._work(workflow, cleanup)
        except Halted as halt:
            return halt.exit_status, None
        except BaseException as unexplained:
            error = world.explain(unexplained)
            if isinstance(error, RanksLost):
                raise error from None
            if not world.is_root:
                return world.fail(error), None
            if not isinstance(error, Signalled):
                self._tell(error)
            world.halt_others(error.exit_status)
            return error.exit_status, error
        self._monitor.end(None)
        return 0, None

    def _work(self, workflow: Workflow, cleanup: contextlib.ExitStack) -> None:
        world = self._world
        if world.is_root:
            self._claim_out()
        job = Job(world, self._out, self._options, self._monitor, cleanup)
        driver = self._driver = Driver(job, self._checkpoint)
        # The aligner and htslib write straight to that descriptor.
        with (self._out / "logs" / f"rank-{world.rank}.log").open("ab") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        faulthandler.enable()
        workflow(driver)
        if driver.failures:
            causes = (f"{group}: {error}" for group, error in sorted(driver.failures.items()))
            raise MpiseqError("\n  ".join([f"{', '.join(sorted(driver.failures))} failed:", *causes]))
        world.barrier()

    def _claim_out(self) -> None:
        out, timeout, started = self._out, self._options.heartbeat_timeout, time.time()
        try:
            (out / "logs").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ResourceError(f"cannot use {out} as the output folder: {error.strerror}.") from error
        # A lost node's lock lasts until the file server gives up on it.
        patience = timeout * 0.9 if launch.is_relaunch() else SECONDS_TO_WAIT_FOR_LOCK
        with ThreadPoolExecutor(1) as loader:  # A long checkpoint must not keep the heart from beating.
            self._checkpoint = self._world.wait(loader.submit(Checkpoint, out, patience))
        for spilled in out.glob(".nfs*"):  # NFS gives a nameless file such a name, which a lost host leaves.
            with contextlib.suppress(OSError):
                spilled.unlink()
        self._monitor.progress.log_to((out / "logs" / "mpiseq.log").open("a", errors="backslashreplace"))
        self._monitor.open(out, started, timeout)

    def _tell(self, error: MpiseqError) -> None:
        """The status goes after the report, which whoever waits for the one may then open."""
        monitor = self._monitor
        is_relaunched = isinstance(error, Interrupted) and launch.is_rank()
        kind = "warning" if is_relaunched else "error"
        monitor.progress.say(f"{error.trace if self._debug else ''}mpiseq: {kind}: {error}")
        if monitor.history and monitor.speaks_for_out and not is_relaunched:
            self._report_failure(error, monitor.history, self._driver.endings() if self._driver else {})
        monitor.end(error)


def _user_stream() -> TextIO:
    """The terminal that `-n` was typed in, or standard error before it goes to the log."""
    with contextlib.suppress(OSError):
        return streams.forgiving(os.open(launch.terminal(), os.O_WRONLY | os.O_NOCTTY))
    return streams.forgiving(os.dup(sys.stderr.fileno()))

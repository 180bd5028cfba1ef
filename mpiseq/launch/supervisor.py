"""What `-n` does: start the ranks, and start them again from the checkpoint when one is lost."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.engine import library
from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.status import Status, note_stop, noted_stop, read_status
from mpiseq.errors import MpiseqError, ResourceError, Signalled, Stopped
from mpiseq.launch.launchers import Launcher
from mpiseq.launch.memory_watch import MemoryWatch
from mpiseq.system import launch, streams
from mpiseq.system.children import child, kill_descendants

_SECONDS_BETWEEN_LOOKS = 0.5
# For a launcher to exit once its job has ended or has been told to stop.
_SECONDS_OF_GRACE = 20.0


@dataclass(frozen=True)
class Supervision:
    out: Path
    relaunches: int
    heartbeat_timeout: float


def supervise(
    launcher: Launcher,
    arguments: Sequence[str],
    options: Supervision,
    report_failure: Callable[[MpiseqError, History], None],
) -> int:
    """Run `mpiseq ARGUMENTS` to its end, and return the job's exit status."""
    library.refuse_second_launcher()
    lost: list[Status] = []
    try:
        return _launch_until_done(launcher, arguments, options, lost)
    except MpiseqError as error:
        if lost:  # No rank is left to say how the job ended.
            if lost[-1].speaks_for_out:
                report_failure(error, History(options.out, lost[-1], None))
            lost[-1].end(error)
            lost[-1].save(options.out)
        raise


def _launch_until_done(
    launcher: Launcher, arguments: Sequence[str], options: Supervision, lost: list[Status]
) -> int:
    """Adds to `lost` the last status of each launch that began its work and was lost."""
    stop_requests: list[int] = []
    for number in launch.stop_signals():
        signal.signal(number, lambda received, _: stop_requests.append(received))
    for relaunches in range(options.relaunches + 1):
        memory = MemoryWatch()
        launcher_status, status = _launch(launcher, arguments, options, bool(lost), stop_requests, memory)
        if status and status.exit_status is not None and status.state != "interrupted":
            return status.exit_status
        lost += [status] if status else []
        _reclaim_shared_memory()
        if stop_requests:
            raise Signalled(signal.Signals(stop_requests[0]).name)
        if memory.saw_a_kill:
            raise ResourceError(
                "a rank was killed because memory ran out. Lower --memory, --threads or -n, or ask for more memory."
            )
        remaining = launcher.on_reachable_hosts()
        # Only the launcher can tell of a wrong call, or of a disk that was full from the start.
        if status is None and launcher_status in (1, 2, Stopped.exit_status) and remaining == launcher:
            return launcher_status
        if relaunches < options.relaunches:
            print(
                f"mpiseq: the launch was lost; resuming on {remaining.describe()}.",
                file=sys.stderr,
                flush=True,
            )
        launcher = remaining
    raise MpiseqError(
        f"the job lost a rank in each of {options.relaunches + 1} launches. Look in {options.out / 'logs'} for the "
        "cause. The same command resumes it."
    )


def _launch(
    launcher: Launcher,
    arguments: Sequence[str],
    options: Supervision,
    is_relaunch: bool,
    stop_requests: list[int],
    memory: MemoryWatch,
) -> tuple[int, Status | None]:
    """The launcher's exit status, and what this launch wrote in OUT, if anything."""
    name = secrets.token_hex(4)
    environment = {**os.environ, **launch.variables_for_ranks(name, is_relaunch)}

    def own_status() -> Status | None:
        status = read_status(options.out)
        return status if status and status.launch == name else None

    command = launcher.command([sys.executable, "-m", "mpiseq", *arguments], environment)
    with (
        streams.relayed(1) as stdout,
        streams.relayed(2, memory.read) as stderr,
        child(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment) as process,
    ):
        last_update, quiet_seconds, stopping_seconds = None, 0.0, 0.0
        while not _has_exited(process):
            status = own_status()
            update = status and status.updated
            # Time is counted in looks, so that being suspended along with the job does not count.
            quiet_seconds = quiet_seconds + _SECONDS_BETWEEN_LOOKS if update == last_update else 0
            last_update = update
            if stop_requests:
                if not stopping_seconds:
                    note_stop(options.out, name, signal.Signals(stop_requests[0]).name)
                    # Every launcher forwards this one and waits; Open MPI's kills its ranks just after SIGTERM.
                    process.send_signal(signal.SIGUSR1)
                stopping_seconds += _SECONDS_BETWEEN_LOOKS
            # Ranks notice each other's silence first. This is for a lone rank, or a hang while starting.
            patience = 2 * options.heartbeat_timeout + (0 if status else _SECONDS_OF_GRACE)
            if status and status.state != "running":
                patience = min(patience, _SECONDS_OF_GRACE)
            if quiet_seconds > patience or stopping_seconds > _SECONDS_OF_GRACE:
                kill_descendants(process.pid)
                process.kill()
        noted_stop(options.out, name)  # No rank may have lived to take it.
        return process.returncode, own_status()


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(_SECONDS_BETWEEN_LOOKS)
    except subprocess.TimeoutExpired:
        return False
    return True


def _reclaim_shared_memory() -> None:
    from mpiseq.reference import reclaim_shared_indexes

    reclaim_shared_indexes()

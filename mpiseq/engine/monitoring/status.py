"""logs/status.json: what a job is doing now, or how its last launch ended.

The root rewrites it every few seconds. Launchers' exit codes cannot be trusted, so this is what relaunching
and `mpiseq status` go by.
"""

import contextlib
import json
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mpiseq.errors import Interrupted, MpiseqError, Signalled, Stopped

VERSION = 1

State = Literal["running", "complete", "failed", "stopped", "interrupted"]
"""`stopped` was asked for, or needs the user. After `interrupted`, and a `running` that went silent, relaunch."""

_RESERVE_BYTES = 1 << 16


@dataclass
class RunningTask:
    name: str
    rank: int
    seconds: float


@dataclass
class StageStatus:
    name: str
    finished: bool
    tasks: int
    """Finished in this launch."""
    fraction: float | None
    seconds: float
    seconds_left: float | None
    running: int = 0
    longest_running: list[RunningTask] = field(default_factory=list)
    typical_task_seconds: float | None = None


@dataclass
class Status:
    launch: str
    hosts: list[str]
    """Of each rank."""
    root_pid: int
    slurm_job: str | None
    heartbeat_timeout: float
    started: float
    updated: float = 0
    state: State = "running"
    exit_status: int | None = None
    error: str | None = None
    stages: list[StageStatus] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The latest tasks that failed, retried or not."""
    window: str | None = None
    """Which samples the stages are working on, if not all."""
    may_relaunch: bool = True
    starter_pid: int | None = None
    """Of the process that would do so, if it is on the root's host."""
    has_begun: bool = True
    """False while the launch has changed no result, as it is still checking the call against OUT."""
    earlier: "Status | None" = None
    """Until it has begun, the status that OUT had before."""
    format_version: int = VERSION

    @property
    def speaks_for_out(self) -> bool:
        """Whether a failure now is the state of OUT, and not only the end of a call that changed nothing."""
        return self.has_begun or self.earlier is None

    def abandoned(self) -> "Status":
        """For one who knows that neither this launch nor its command is running."""
        state = "interrupted" if self.state == "running" else self.state
        return replace(self, state=state, may_relaunch=False, earlier=None)

    def end(self, error: MpiseqError | None) -> None:
        self.exit_status = error.exit_status if error else 0
        self.error = str(error) if error else None
        if isinstance(error, Stopped):
            self.state = "interrupted" if isinstance(error, Interrupted) else "stopped"
        else:
            self.state = "failed" if error else "complete"

    def save(self, out: Path) -> None:
        """A full disk must not keep a job from saying so, so some room is set aside until the end.

        The last status is written over that room. Were it freed first, another rank could take it.
        """
        self.updated = time.time()
        path = _path(out)
        reserve, partial = path.with_name(".reserve"), path.with_name(f".status-{self.launch}")
        with contextlib.suppress(OSError):
            if self.state == "running" and not reserve.exists():
                reserve.write_bytes(bytes(_RESERVE_BYTES))
            elif self.state != "running" and reserve.exists():
                reserve.replace(partial)
            partial.touch()
            with partial.open("r+") as file:
                file.write(json.dumps(asdict(self), indent=1))
                file.truncate()
            partial.replace(path)


def read_status(out: Path) -> Status | None:
    """None if no job has started in OUT, or the file is damaged."""
    try:
        return _parse(json.loads(_path(out).read_bytes()))
    except (OSError, ValueError, TypeError, KeyError):
        return None


def note_stop(out: Path, launch: str, cause: str) -> None:
    """Ranks are stopped with SIGUSR1, whatever the cause, which reaches them this way."""
    with contextlib.suppress(OSError):
        _stop_note(out, launch).write_text(cause)


def noted_stop(out: Path, launch: str) -> Signalled | None:
    note = _stop_note(out, launch)
    with contextlib.suppress(OSError):
        cause = note.read_text()
        note.unlink()
        return Signalled(cause) if cause else None
    return None


def _parse(fields: dict[str, Any]) -> Status:
    stages = [
        StageStatus(
            **{**stage, "longest_running": [RunningTask(**task) for task in stage["longest_running"]]}
        )
        for stage in fields["stages"]
    ]
    earlier = _parse(fields["earlier"]) if fields.get("earlier") else None
    return Status(**{**fields, "stages": stages, "earlier": earlier})


def _path(out: Path) -> Path:
    return out / "logs" / "status.json"


def _stop_note(out: Path, launch: str) -> Path:
    return _path(out).with_name(f".stop-{launch}")

"""logs/status.json: what a job is doing now, or how its last launch ended.

The root rewrites it every few seconds. Launchers' exit codes cannot be trusted, so this is what relaunching
and `mpiseq status` go by.
"""

import contextlib
import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from mpiseq.errors import Interrupted, MpiseqError, Stopped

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
    format_version: int = VERSION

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
        fields = json.loads(_path(out).read_bytes())
        stages = [
            StageStatus(
                **{**stage, "longest_running": [RunningTask(**task) for task in stage["longest_running"]]}
            )
            for stage in fields["stages"]
        ]
        return Status(**{**fields, "stages": stages})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _path(out: Path) -> Path:
    return out / "logs" / "status.json"

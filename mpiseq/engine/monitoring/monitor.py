"""Keeping the status file and the history. On ranks other than the root, a monitor never begins and does nothing."""

import heapq
import os
import statistics
import time
from pathlib import Path

from mpiseq.engine.dispatch import Activity
from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.progress import Meter, Progress
from mpiseq.engine.monitoring.status import RunningTask, StageStatus, Status, read_status
from mpiseq.engine.pulse import BEATS_PER_TIMEOUT
from mpiseq.errors import MpiseqError

_MOST_SECONDS_BETWEEN_SAVES = 2.0
_TASKS_LISTED = 10
_FAILURES_LISTED = 20


class Monitor:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.activity = Activity()
        self.history: History | None = None
        self._status: Status | None = None
        self._out = Path()
        self.launch = ("", 0.0)
        """Its name, and when it began."""
        self._next_save = 0.0

    def begin(self, out: Path, launch: str, started: float, heartbeat_timeout: float) -> None:
        """Only once the job holds OUT, so that a refused job does not overwrite the running one's status."""
        self._out, self.launch = out, (launch, started)
        self._status = Status(
            launch, [], os.getpid(), os.environ.get("SLURM_JOB_ID"), heartbeat_timeout, started
        )
        self.history = History(out, self._status, read_status(out))
        self.save_when_due()

    @property
    def is_running(self) -> bool:
        return self._status is not None and self._status.state == "running"

    def set_hosts(self, hosts: list[str]) -> None:
        if self._status:
            self._status.hosts = hosts
            self._next_save = 0

    def note_window(self, text: str) -> None:
        self.progress.say(text)
        if self._status:
            self._status.window = text

    def note_failure(self, error: MpiseqError) -> None:
        if self._status:
            self._status.failures = [*self._status.failures, str(error)][-_FAILURES_LISTED:]

    def save_when_due(self) -> None:
        if (status := self._status) and time.monotonic() >= self._next_save:
            pause = min(_MOST_SECONDS_BETWEEN_SAVES, status.heartbeat_timeout / BEATS_PER_TIMEOUT)
            self._next_save = time.monotonic() + pause
            status.stages = [self._describe(meter) for meter in self.progress.meters.values()]
            status.save(self._out)
            if self.is_running:
                self.progress.log_when_due()

    def end(self, error: MpiseqError | None) -> None:
        if status := self._status:
            status.end(error)
            self._next_save = 0
            self.save_when_due()

    def _describe(self, meter: Meter) -> StageStatus:
        fraction = meter.done / meter.total if meter.total else None
        stage = StageStatus(
            meter.name, bool(meter.ended), meter.all_tasks, fraction, meter.seconds(), meter.seconds_left()
        )
        if not meter.ended:
            running, durations = self.activity.running, self.activity.durations
            stage.running = len(running)
            stage.typical_task_seconds = statistics.median(durations) if durations else None
            stage.longest_running = [
                RunningTask(f"{key.group} {key.task}", rank, time.monotonic() - since)
                for key, (rank, since) in heapq.nsmallest(
                    _TASKS_LISTED, running.items(), lambda item: item[1].since
                )
            ]
        return stage

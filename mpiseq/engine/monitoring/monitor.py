"""Keeping the status file and the history. Only the root opens its monitor; the others' do nothing."""

import heapq
import os
import socket
import statistics
import time
from pathlib import Path

from mpiseq.engine.dispatch import Activity
from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.progress import Meter, Progress
from mpiseq.engine.monitoring.status import RunningTask, StageStatus, Status, read_status
from mpiseq.engine.pulse import BEATS_PER_TIMEOUT
from mpiseq.errors import MpiseqError
from mpiseq.system import launch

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

    def open(self, out: Path, started: float, heartbeat_timeout: float) -> None:
        """Only once the job holds OUT, so that a second job does not overwrite the running one's status."""
        name, previous = launch.launch_name(), read_status(out)
        is_void = previous and not previous.has_begun and (previous.state == "failed" or launch.is_relaunch())
        earlier = previous and (previous.earlier if is_void else previous.abandoned())
        has_begun = launch.is_relaunch() and previous is not None and previous.has_begun
        self._out, self.launch = out, (name, started)
        self._status = Status(
            name,
            [socket.gethostname()],
            os.getpid(),
            os.environ.get("SLURM_JOB_ID"),
            heartbeat_timeout,
            started,
            may_relaunch=launch.is_rank(),
            starter_pid=launch.starter_here(),
            has_begun=has_begun,
            earlier=None if has_begun else earlier,
        )
        self.history = History(out, self._status, previous)
        self.save_when_due()

    def begin(self) -> None:
        """The call is accepted. From now on, how this launch ends is the state of OUT."""
        if self._status and not self._status.has_begun:
            self._status.has_begun, self._status.earlier = True, None
            self._next_save = 0
            self.save_when_due()

    @property
    def speaks_for_out(self) -> bool:
        return self._status is not None and self._status.speaks_for_out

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

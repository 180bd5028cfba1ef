"""The stages of a job's launches, kept in OUT so that the report of a resumed job shows them all."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from mpiseq.engine.monitoring.status import Status
from mpiseq.engine.monitoring.timings import RankTime, StageTime
from mpiseq.system.files import partial_path

VERSION = 1
MOST_ROWS = 32
MOST_LAUNCHES = 8

# A job of many windows would rewrite a long file all the time.
_STAGES_SAVED_AT_ONCE = 64
_SECONDS_BETWEEN_LATER_SAVES = 60


@dataclass
class Stage:
    name: str
    start: float
    """In seconds since the launch began."""
    seconds: float | None = None
    """None unless the stage ended."""
    tasks: int = 0
    cpu_seconds: float = 0
    peak_memory: int = 0
    busy: list[float] = field(default_factory=list)
    """For each of `rank_rows`, the share of the stage in which its threads worked."""
    least_busy: float = 0
    most_busy: float = 0
    """Of single ranks."""


@dataclass
class Launch:
    name: str
    number: int
    started: float
    seconds: float = 0
    """Until it was last heard of."""
    ranks: int = 0
    threads: int = 0
    """Of all ranks."""
    hosts: int = 0
    stages: list[Stage] = field(default_factory=list)


def rank_rows(ranks: int) -> list[range]:
    """Neighbouring ranks share a row when there are many."""
    size = max(1, -(-ranks // MOST_ROWS))
    return [range(*edges) for edges in pairwise([*range(0, ranks, size), ranks])]


def _busy_share(rank: RankTime, seconds: float, threads: int) -> float:
    """A program with many threads keeps only one of the rank's waiting, so its CPU time counts instead."""
    return min(1, max(rank.busy_seconds, rank.cpu_seconds) / (max(seconds, 1e-9) * threads))


class History:
    """A launch joins it with its first stage. The job needs none of it, so its loss is no error."""

    def __init__(self, out: Path, status: Status, previous: Status | None) -> None:
        self._path = out / "logs" / "launches.json"
        self._threads: Sequence[int] = ()
        self._saved_at = 0.0
        self._earlier = self._read()
        number = self._earlier[-1].number + 1 if self._earlier else 1
        self.current = Launch(status.launch, number, status.started)
        if previous and self._earlier and (last := self._earlier[-1]).name == previous.launch:
            last.seconds = max(last.seconds, previous.updated - last.started)
            self._save()

    @property
    def launches(self) -> list[Launch]:
        return [*self._earlier, *([self.current] if self.current.stages else [])][-MOST_LAUNCHES:]

    def set_ranks(self, hosts: Sequence[str], threads: Sequence[int]) -> None:
        launch, self._threads = self.current, threads
        launch.ranks, launch.hosts, launch.threads = len(hosts), len(set(hosts)), sum(threads)

    def begin_stage(self, name: str, start: float) -> None:
        launch = self.current
        launch.seconds = start - launch.started
        launch.stages.append(Stage(name, launch.seconds))
        self._save()

    def end_stage(self, timed: StageTime) -> None:
        launch, stage = self.current, self.current.stages[-1]
        busy = [
            _busy_share(rank, timed.seconds, count)
            for rank, count in zip(timed.ranks, self._threads, strict=True)
        ]
        stage.seconds, stage.tasks = timed.seconds, timed.tasks
        stage.cpu_seconds = sum(rank.cpu_seconds for rank in timed.ranks)
        stage.peak_memory = max(rank.peak_memory for rank in timed.ranks)
        stage.busy = [round(sum(busy[rank] for rank in row) / len(row), 3) for row in rank_rows(len(busy))]
        stage.least_busy, stage.most_busy = min(busy), max(busy)
        launch.seconds = stage.start + timed.seconds
        self._save()

    def forget_earlier(self) -> None:
        self._earlier, self.current.number = [], 1
        self._save()

    def _read(self) -> list[Launch]:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(self._path.read_bytes())
            if saved["format_version"] == VERSION:
                return [
                    Launch(**launch | {"stages": [Stage(**stage) for stage in launch["stages"]]})
                    for launch in saved["launches"]
                ]
        return []

    def _save(self) -> None:
        is_recent = self.current.seconds - self._saved_at < _SECONDS_BETWEEN_LATER_SAVES
        if is_recent and len(self.current.stages) > _STAGES_SAVED_AT_ONCE:
            return
        self._saved_at = self.current.seconds
        saved = {"format_version": VERSION, "launches": self.launches}
        with contextlib.suppress(OSError):
            partial_path(self._path).write_text(json.dumps(saved, default=vars))
            partial_path(self._path).replace(self._path)

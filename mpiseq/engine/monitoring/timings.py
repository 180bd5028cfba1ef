"""How long the stages of a launch took."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mpiseq.engine.tasks import Key


@dataclass(frozen=True)
class RankTime:
    busy_seconds: float
    """Summed over the rank's threads."""
    cpu_seconds: float
    """Of the rank and its child processes."""
    peak_memory: int
    """The rank's highest resident size so far, with the pages of the index that it touched."""
    stored_bytes: int = 0
    """Added to the intermediate files."""
    cpu_accounts: dict[str, float] = field(default_factory=dict)
    """The parts of `cpu_seconds` that more threads would not shorten, as `system.accounts` names them."""
    traffic: dict[str, int] = field(default_factory=dict)
    """Bytes, by the routes that `system.traffic` names."""
    wait_seconds: dict[str, float] = field(default_factory=dict)
    """For those bytes, summed over threads."""
    queued_seconds: float = 0
    """How long its threads were ready to run, but without a core."""

    def followed_by(self, later: "RankTime") -> "RankTime":
        return RankTime(
            self.busy_seconds + later.busy_seconds,
            self.cpu_seconds + later.cpu_seconds,
            later.peak_memory,
            self.stored_bytes + later.stored_bytes,
            dict(Counter(self.cpu_accounts) + Counter(later.cpu_accounts)),
            dict(Counter(self.traffic) + Counter(later.traffic)),
            dict(Counter(self.wait_seconds) + Counter(later.wait_seconds)),
            self.queued_seconds + later.queued_seconds,
        )


@dataclass(frozen=True)
class TaskTimes:
    """Wall time, from a task's handing over to its result."""

    median: float
    longest: float
    longest_task: str

    @classmethod
    def of(cls, seconds: Sequence[float], longest: float, slowest: Key) -> "TaskTimes":
        return cls(statistics.median(seconds), longest, f"{slowest.group} {slowest.task}")


@dataclass(frozen=True)
class StageTime:
    start_seconds: float
    seconds: float
    tasks: int
    ranks: list[RankTime]
    weight: float = 0
    """The total behind its progress bar: bytes, when it aligns a stream, sorts or gathers."""
    task_seconds: TaskTimes | None = None
    """None for a stage that does not use the task queue."""
    first_result_seconds: float | None = None
    """When its first task ended, on the clock of `start_seconds`."""

    def followed_by(self, later: "StageTime") -> "StageTime":
        """The same stage, for the next window of samples. The tasks' times are those of the window with the longest."""
        return replace(
            self,
            seconds=self.seconds + later.seconds,
            tasks=self.tasks + later.tasks,
            ranks=list(map(RankTime.followed_by, self.ranks, later.ranks)),
            weight=self.weight + later.weight,
            task_seconds=max(
                self.task_seconds, later.task_seconds, key=lambda times: times.longest if times else 0
            ),
            first_result_seconds=self.first_result_seconds or later.first_result_seconds,
        )

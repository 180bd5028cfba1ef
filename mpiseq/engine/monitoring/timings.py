"""How long the stages of a launch took."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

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
    """The parts of `cpu_seconds` that more threads would not shorten, as `engine.accounts` names them."""


@dataclass(frozen=True)
class TaskTimes:
    """Wall time, from a task's handing over to its result."""

    median: float
    longest: float
    longest_task: str

    @classmethod
    def of(cls, seconds: Mapping[Key, float]) -> "TaskTimes":
        slowest = max(seconds, key=seconds.__getitem__)
        return cls(statistics.median(seconds.values()), seconds[slowest], f"{slowest.group} {slowest.task}")


@dataclass(frozen=True)
class StageTime:
    name: str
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

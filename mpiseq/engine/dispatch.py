"""The root's side of the task queue: matching offers with free threads, and retrying what failed."""

import itertools
import time
from array import array
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from mpiseq.engine.tasks import CHUNKED, End, Exhausted, HandOver, Join, Key, Offer, Outcome, Waiting
from mpiseq.engine.world import World
from mpiseq.errors import ToolError

_DURATIONS_KEPT = 200
# How far a task that is near a free thread may jump the queue.
_OFFERS_PASSED_PER_THREAD = 2


class Running(NamedTuple):
    rank: int
    since: float


@dataclass
class Activity:
    """What the queue is doing, for the root to report."""

    running: dict[Key, Running] = field(default_factory=dict)
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=_DURATIONS_KEPT))
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """What each task of the current stage took."""
    finished: dict[Key, float] = field(default_factory=dict)
    """The same by key, except for chunks."""
    slowest: tuple[float, Key] | None = None
    first_finished_at: float | None = None

    def begin_stage(self) -> None:
        self.seconds, self.finished, self.slowest, self.first_finished_at = array("d"), {}, None, None

    def note_end(self, outcome: Outcome, seconds: float) -> None:
        self.durations.append(seconds)
        if not outcome.error:
            self.seconds.append(seconds)
            if outcome.key.stage != CHUNKED:
                self.finished[outcome.key] = seconds
            if not self.slowest or seconds > self.slowest[0]:
                self.slowest = seconds, outcome.key
            self.first_finished_at = self.first_finished_at or time.time()


@dataclass(frozen=True)
class Policy:
    retries: int = 0
    task_timeout: float | None = None
    on_retry: Callable[[ToolError], None] = lambda error: None
    on_failure: Callable[[str], None] = lambda group: None
    """Is told the group of a task that has failed for good. Its waiting tasks must then end."""
    activity: Activity = field(default_factory=Activity)
    makes_lines: bool = False
    """Whether the rank that ran a task also makes its line for the checkpoint."""
    tasks_at_once: int | None = None
    """On one rank. None allows one for each thread."""


class _Offers:
    """In the order in which they came."""

    def __init__(self) -> None:
        self._turns = itertools.count()
        self._open: OrderedDict[int, tuple[Offer, int]] = OrderedDict()
        self._near: defaultdict[int | None, deque[int]] = defaultdict(deque)

    def __bool__(self) -> bool:
        return bool(self._open)

    def add(self, offer: Offer, holder: int) -> None:
        turn = next(self._turns)
        self._open[turn] = offer, holder
        self._near[offer.near].append(turn)

    def take(self, rank: int, reach: int) -> tuple[Key, int]:
        """The first one that is near the rank and within reach, or else the very first. With its holder."""
        first, near = next(iter(self._open)), self._near[rank]
        offer, holder = self._open.pop(near[0] if near and near[0] <= first + reach else first)
        self._near[offer.near].popleft()
        return offer.key, holder


class Dispatcher:
    def __init__(
        self, world: World, inbox: int, outbox: int, on_outcome: Callable[[Outcome], None], policy: Policy
    ) -> None:
        self._world = world
        self._inbox = inbox
        self._outbox = outbox
        self._on_outcome = on_outcome
        self._policy = policy
        self._running = policy.activity.running
        policy.activity.durations.clear()
        self._open_sources = world.size
        self._offers = _Offers()
        self._thread_count = 0
        self._waiting: set[Key] = set()
        self._failures: list[Outcome] = []
        self._to_retry: list[Key] = []
        self._failed_on: dict[Key, list[int]] = {}
        self._free_threads: deque[int] = deque()
        self._offering: set[int] = set()
        self._failed_groups: set[str] = set()

    def step(self) -> bool:
        """Handle one message, if there is one."""
        letter = self._world.post.take(self._inbox)
        if letter is None:
            return False
        sender, message = letter
        outcome = None
        match message:
            case Outcome():
                outcome = self._settle(message, sender)
            case Waiting(key):
                self._free_thread(Outcome(key))
                self._waiting.add(key)
            case Offer():
                self._offers.add(message, sender)
                self._offering.add(sender)
            case Exhausted():
                self._offering.discard(sender)
                self._open_sources -= 1
            case Join(threads):
                self._free_threads.extend([sender] * threads)
                self._thread_count += threads
        self._match_retries()
        self._match_offers()
        if outcome and outcome.error:
            self._policy.on_failure(outcome.key.group)
            self._failures.append(outcome)
        elif outcome:
            self._on_outcome(outcome)
        self._report_failures()
        if not (self._open_sources or self._offers or self._to_retry or self._running or self._waiting):
            self._world.post.send(range(self._world.size), self._outbox, End())
        return True

    def _report_failures(self) -> None:
        """One may end the job, so first the tasks of its group that have only to be saved."""
        while self._failures and all(key.group != self._failures[0].key.group for key in self._waiting):
            self._on_outcome(self._failures.pop(0))

    def _settle(self, outcome: Outcome, rank: int) -> Outcome | None:
        """None if the task gets another attempt."""
        key, error = outcome.key, outcome.error
        self._waiting.discard(key)
        if key in self._running:
            self._free_thread(outcome)
            if isinstance(error, ToolError):
                ranks = self._failed_on.setdefault(key, [])
                ranks.append(rank)
                if len(ranks) <= self._policy.retries:
                    self._policy.on_retry(error)
                    self._to_retry.append(key)
                    return None
                error.args = (f"{error}\nIt was tried {len(ranks)} times." if len(ranks) > 1 else str(error),)
                self._hand_over(key, rank, None)
        if error:
            self._failed_groups.add(key.group)
        return outcome

    def _free_thread(self, outcome: Outcome) -> None:
        rank, since = self._running.pop(outcome.key)
        self._free_threads.append(rank)
        self._policy.activity.note_end(outcome, time.monotonic() - since)

    def _match_retries(self) -> None:
        """The rank on which a task failed holds it, and it waits for another rank if there is one."""
        for key in list(self._to_retry):
            failed_on = self._failed_on[key]
            avoided = set(failed_on[max(0, len(failed_on) - self._world.size + 1) :])
            runner = next((rank for rank in self._free_threads if rank not in avoided), None)
            if runner is not None:
                self._to_retry.remove(key)
                self._hand_over(key, failed_on[-1], runner)

    def _match_offers(self) -> None:
        """A rank that is reading input comes last, so its cores go to the stream while others wait for that."""
        while self._offers and self._free_threads:
            others = (rank for rank in self._free_threads if rank not in self._offering)
            runner = next(others, self._free_threads[0])
            self._hand_over(
                *self._offers.take(runner, self._thread_count * _OFFERS_PASSED_PER_THREAD), runner
            )

    def _hand_over(self, key: Key, holder: int, runner: int | None) -> None:
        if key.group in self._failed_groups:
            runner = None
        if runner is not None:
            self._free_threads.remove(runner)
            self._running[key] = Running(runner, time.monotonic())
        self._world.post.send([holder], self._outbox, HandOver(key, runner))

"""The task queue: any rank may offer tasks, and every rank takes one whenever it has a free thread.

The root only matches offers with free threads. A task's payload goes straight from the rank that holds it to
the rank that runs it, so several ranks can stream input at once.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import Any

from mpiseq.engine import attempts
from mpiseq.engine.checkpoint import done_line
from mpiseq.engine.dispatch import Dispatcher, Policy
from mpiseq.engine.tasks import End, Exhausted, HandOver, Join, Key, Offer, Outcome, Task, Waiting
from mpiseq.engine.threads import Threads
from mpiseq.engine.world import ROOT, World
from mpiseq.errors import Interrupted, MpiseqError, ToolError
from mpiseq.system import accounts, children

# The more ranks a stream feeds, the more of its tasks are taken while an offer goes to the root and back.
_TASKS_READ_AHEAD = 2
_RANKS_PER_FURTHER_TASK = 16
_MOST_TASKS_READ_AHEAD = 8
_SECONDS_TO_YIELD_TO_TIMEOUT = 5.0


def ranks_across_hosts(hosts: Sequence[str]) -> list[int]:
    """All ranks, one from each host in turn. Streams given out in this order share no network link needlessly."""
    turns: defaultdict[str, Iterator[int]] = defaultdict(count)
    return sorted(range(len(hosts)), key=lambda rank: next(turns[hosts[rank]]))


def run_tasks(
    world: World,
    threads: Threads,
    source: Iterable[Task | Outcome],
    work: Callable[[Any], Any],
    on_outcome: Callable[[Outcome], None],
    policy: Policy,
) -> None:
    """Run `work` on the payload of every task from every rank's `source`. All ranks call this together.

    A list is offered at once. Any other source is read in a thread of its own, only a few tasks ahead of
    demand. A task that raises ToolError is retried. The root calls `on_outcome` when a task has ended for good;
    after an error, its group's waiting tasks are dropped. If `work` returns a future, its thread takes another task.
    """
    to_root, to_worker = world.new_channel(), world.new_channel()
    dispatcher = Dispatcher(world, to_root, to_worker, on_outcome, policy) if world.is_root else None
    worker = _Worker(world, threads, to_root, to_worker, work, policy)
    worker.start(source)
    accounts.settle(world.own_account)
    while not worker.ended:
        busy = worker.step()
        if dispatcher and dispatcher.step():
            accounts.settle(accounts.SERIAL)
            busy = True
        if busy:
            world.attend()
        else:
            world.idle(is_awaited=worker.has_offers)


class _Worker:
    def __init__(
        self,
        world: World,
        threads: Threads,
        outbox: int,
        inbox: int,
        work: Callable[[Any], Any],
        policy: Policy,
    ) -> None:
        self.ended = False
        self._world = world
        self._threads = threads
        self._outbox = outbox
        self._inbox = inbox
        self._work = work
        self._timeout = policy.task_timeout
        self._makes_lines = policy.makes_lines
        self._sending_account = world.own_account
        self._offered: dict[Key, Task] = {}
        self._failed: dict[Key, Task] = {}
        self._room = threading.Semaphore(
            min(_TASKS_READ_AHEAD + world.size // _RANKS_PER_FURTHER_TASK, _MOST_TASKS_READ_AHEAD)
        )
        # Filled by other threads, which may not call MPI.
        self._news: deque[object] = deque([Join(min(threads.count, policy.tasks_at_once or threads.count))])

    def start(self, source: Iterable[Task | Outcome]) -> None:
        if isinstance(source, list):
            self._news.extend([*source, Exhausted()])
        else:
            self._sending_account = accounts.SENDING
            threading.Thread(target=self._read, args=[source], name="reader", daemon=True).start()

    @property
    def has_offers(self) -> bool:
        return bool(self._offered)

    def step(self) -> bool:
        """Pass on this rank's news, and handle one message. Tells whether there was anything to do."""
        post = self._world.post
        had_news = bool(self._news)
        while self._news:
            news = self._news.popleft()
            if isinstance(news, MpiseqError):
                raise news
            if isinstance(news, Task):
                self._offered[news.key] = news
                news = Offer(news.key, news.near)
            post.send([ROOT], self._outbox, news)
            accounts.settle(self._sending_account if isinstance(news, Offer) else accounts.PER_RANK)
        letter = post.take(self._inbox)
        match letter and letter[1]:
            case HandOver(key, to):
                if key in self._offered:
                    self._room.release()
                    if to is None and (on_drop := self._offered[key].on_drop):
                        on_drop()
                task = self._offered.pop(key, None) or self._failed.pop(key)
                post.send([] if to is None else [to], self._inbox, task)
                accounts.settle(self._sending_account)
            case Task() as task:
                self._threads.submit(partial(self._run, task))
                accounts.settle(accounts.PER_RANK)
            case End():
                self.ended = True
        if self._timeout:
            self._end_overdue_tasks(self._timeout)
        return had_news or letter is not None

    def _end_overdue_tasks(self, timeout: float) -> None:
        for thread, attempt in attempts.running.copy().items():
            overdue = time.monotonic() - attempt.since - timeout if attempt.is_timed else 0
            if overdue > _SECONDS_TO_YIELD_TO_TIMEOUT:  # It is stuck inside the rank, which has to go.
                raise Interrupted(f"{self._name(attempt.key)} exceeded --task-timeout and cannot be ended.")
            if overdue > 0:
                attempt.timed_out = True
                children.kill_children_of(thread)

    def _name(self, key: Key) -> str:
        return f"{key.group}, {key.stage} task {key.task} on rank {self._world.rank} ({self._world.host})"

    def _tell(self, news: object) -> None:
        self._news.append(news)
        self._world.wake()

    def _read(self, source: Iterable[Task | Outcome]) -> None:
        try:
            self._room.acquire()
            accounts.switch(accounts.CUTTING)
            for item in source:
                accounts.settle(accounts.CUTTING)
                self._tell(item)
                if isinstance(item, Task):
                    self._room.acquire()
            self._tell(Exhausted())
        except BaseException as error:
            self._tell(self._world.explain(error))

    def _run(self, task: Task) -> None:
        attempt = attempts.running[threading.get_ident()] = attempts.Attempt(task.key)
        try:
            result = self._work(task.payload)
        except BaseException as error:  # A panic in native code is no Exception.
            if isinstance(error, ToolError):
                cause = f"it exceeded --task-timeout of {self._timeout:g} s, so " if attempt.timed_out else ""
                error.args = (f"{self._name(task.key)}: {cause}{error}",)
                self._failed[task.key] = task
            self._tell(Outcome(task.key, error=self._world.explain(error)))
            return
        finally:
            del attempts.running[threading.get_ident()]
        if isinstance(result, Future):
            self._tell(Waiting(task.key))
            result.add_done_callback(lambda done: self._end(task.key, task.weight, done.result))
        else:
            self._end(task.key, task.weight, lambda: result)

    def _end(self, key: Key, weight: float, get_result: Callable[[], Any]) -> None:
        try:
            result = get_result()
            line = done_line(key, result) if self._makes_lines else None
            self._tell(Outcome(key, result, weight=weight, line=line, ran=True))
        except BaseException as error:
            self._tell(Outcome(key, error=self._world.explain(error)))

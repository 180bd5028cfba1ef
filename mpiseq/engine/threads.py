"""The threads that compute for a rank while its main thread attends to MPI."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from mpiseq.engine.world import World
from mpiseq.system import accounts

T = TypeVar("T")
R = TypeVar("R")


class Threads:
    """A pool whose threads last as long as the rank, and so do their child processes."""

    def __init__(self, world: World, count: int) -> None:
        self.count = count
        self._world = world
        self._pool = ThreadPoolExecutor(count, "compute")
        self._durations: deque[float] = deque()

    def submit(self, function: Callable[[], R]) -> Future[R]:
        def timed() -> R:
            start = time.monotonic()
            try:
                return function()
            finally:
                self._durations.append(time.monotonic() - start)

        return self._pool.submit(timed)

    def run(self, function: Callable[[], R]) -> R:
        """The other threads idle meanwhile, so the time is charged as the caller's own."""
        return self._world.wait(self.submit(accounts.charged_to(accounts.current())(function)))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order. Only one item per thread is worked on ahead, which bounds memory."""
        ahead: deque[Future[R]] = deque()
        for item in items:
            with accounts.charged_to(accounts.PER_RANK):
                ahead.append(self.submit(partial(function, item)))
            if len(ahead) > self.count:
                yield self._world.wait(ahead.popleft())
        while ahead:
            yield self._world.wait(ahead.popleft())

    def take_busy_seconds(self) -> float:
        """Thread time spent on work since the last call."""
        return sum(self._durations.popleft() for _ in range(len(self._durations)))

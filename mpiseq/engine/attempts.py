"""The clock by which a running task is held to `--task-timeout`."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from mpiseq.engine.tasks import Key

T = TypeVar("T")


@dataclass
class Attempt:
    key: Key
    since: float = field(default_factory=time.monotonic)
    """Moved on by the time that does not count."""
    is_timed: bool = True
    timed_out: bool = False


running: dict[int, Attempt] = {}
"""By thread."""


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """For moving and sorting data. The limit is meant for tools, which can be ended and tried again."""
    attempt, start = running.get(threading.get_ident()), time.monotonic()
    if attempt is None or not attempt.is_timed:
        yield
        return
    attempt.is_timed = False
    try:
        yield
    finally:
        attempt.since += time.monotonic() - start
        attempt.is_timed = True


def untimed_items(items: Iterable[T]) -> Iterator[T]:
    """Making them does not count, and using them does."""
    rest = iter(items)
    while True:
        with untimed():
            taken = list(islice(rest, 1))
        if not taken:
            return
        yield taken.pop()

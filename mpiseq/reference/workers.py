"""Threads for the work on an index."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@contextlib.contextmanager
def workers(threads: int) -> Iterator[Executor]:
    """A pool that drops its waiting tasks after an error or Ctrl-C."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def while_reading(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Like `map`, but each item is worked on in a thread while the next one is read."""
    with workers(1) as pool:
        pending: list[Future[_Result]] = []
        for item in items:
            yield from map(Future.result, pending)
            pending = [pool.submit(work, item)]
        yield from map(Future.result, pending)

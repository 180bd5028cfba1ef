"""Threads for the work on an index."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from mpiseq.formats.fasta import FastaRecord

_BASES_WORTH_A_THREAD = 50_000
_Result = TypeVar("_Result")


@contextlib.contextmanager
def workers(threads: int) -> Iterator[Executor]:
    """A pool that drops its waiting tasks after an error or Ctrl-C."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def while_reading(
    work: Callable[[FastaRecord], _Result], records: Iterable[FastaRecord]
) -> Iterator[_Result]:
    """Like `map`, but a long record is worked on in a thread while the next one is read."""
    with workers(1) as pool:
        pending: list[Future[_Result]] = []
        for record in records:
            yield from map(Future.result, pending)
            pending = [pool.submit(work, record)] if len(record.bases) > _BASES_WORTH_A_THREAD else []
            if not pending:
                yield work(record)
        yield from map(Future.result, pending)

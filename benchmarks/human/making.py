"""What the generators share: seeds, worker processes, and files that appear only when whole."""

import multiprocessing
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TypeVar

import numpy as np
from numpy.random import Generator

_SEED: Final = 38
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def seeded(purpose: str, *numbers: int) -> Generator:
    """Each piece of work has its own stream, so that no byte depends on who makes it, or when."""
    return np.random.default_rng([_SEED, zlib.crc32(purpose.encode()), *numbers])


def in_order(work: Callable[[_Task], _Result], tasks: Iterable[_Task], workers: int) -> Iterator[_Result]:
    """Workers are forked, so they share what this process has cached. Few results wait at any time."""
    if workers == 1:
        yield from map(work, tasks)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        waiting: deque[Future[_Result]] = deque()
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.partial")
    yield draft
    draft.replace(path)

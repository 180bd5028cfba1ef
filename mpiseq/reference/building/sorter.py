"""Blockwise suffix sorting: a sample of the suffixes is ranked, and then all are sorted, some buckets at a time."""

import itertools
import queue
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from mpiseq.arrays import I64, U32, U64
from mpiseq.reference.building import _native
from mpiseq.reference.building.budget import Budget
from mpiseq.reference.layout import MEM2_BLOCK_ROWS
from mpiseq.reference.packed import PackedReference
from mpiseq.reference.rows import Rows
from mpiseq.reference.store import Progress
from mpiseq.reference.workers import workers

_STRETCHES_PER_THREAD = 8
_TASK_ENTRIES = 1 << 19
_RANKING = "ranking a sample of the suffixes"
_SORTING = "sorting suffixes"


def sorted_rows(
    packed: PackedReference, threads: int, memory: int, progress: Progress
) -> Generator[Rows, None, None]:
    """The rows of the index, in order. Each piece is overwritten by the next."""
    progress(_RANKING, 0, 1)
    text = _native.Text(packed.pac, packed.length)
    threads = Budget.within(memory, packed.length, threads).threads
    stretches = _stretches(text.length, threads * _STRETCHES_PER_THREAD)
    with workers(threads) as pool:
        counts = np.array(list(pool.map(lambda stretch: text.count(*stretch, sampled=False), stretches)))
    budget = Budget.within(memory, packed.length, threads, int(counts.sum(0).max()))
    with workers(budget.threads) as pool:
        sorter = _Sorter(text, stretches, budget, pool)
        ranks = sorter.rank_sample(progress)
        yield from sorter.sort_all(counts, ranks, progress)


class _Sorter:
    """`counts` has a row for each stretch of the text, with its suffixes in each bucket."""

    def __init__(
        self, text: _native.Text, stretches: list[tuple[int, int]], budget: Budget, pool: Executor
    ) -> None:
        self._text = text
        self._stretches = stretches
        self._pass_size = budget.pass_size
        self._pool = pool
        self._entries = np.empty(budget.pass_size + MEM2_BLOCK_ROWS, np.uint64)
        self._scratches: queue.SimpleQueue[U64] = queue.SimpleQueue()
        for _ in range(budget.threads):
            self._scratches.put(np.empty(budget.scratch_size, np.uint64))

    def rank_sample(self, progress: Progress) -> U32:
        text, pool = self._text, self._pool
        counts = np.array(list(pool.map(lambda stretch: text.count(*stretch, sampled=True), self._stretches)))
        bounds, places = _lay_out(counts, 0)
        list(pool.map(self._deal_samples, self._stretches, places))

        samples = int(bounds[-1])
        ranks = np.empty(_native.rank_count(text.length), np.uint32)
        past_the_end = len(ranks) - samples
        ranks[samples:] = np.arange(past_the_end)[::-1]

        def publish(share: U64) -> U64:
            """Returns the samples that are still tied."""
            return share[: _native.publish_ranks(share, ranks)]

        def rank(task: I64) -> U64:
            self._sort(None, task)
            share = self._entries[task[0] : task[-1]]
            _native.rank_sorted(share, past_the_end + task[0])
            return publish(share)

        tied = list(pool.map(rank, _tasks(bounds)))
        periods = 1
        while tied := [share for share in tied if len(share)]:
            progress(_RANKING, samples - sum(map(len, tied)), samples)
            # Ranks are read and written in turns, so that no thread sees another's half done.
            list(pool.map(partial(_native.double_ranks, ranks=ranks, periods=periods), tied))
            tied = list(pool.map(publish, tied))
            periods *= 2
        progress(_RANKING, samples, samples)
        return ranks

    def sort_all(self, counts: I64, ranks: U32, progress: Progress) -> Iterator[Rows]:
        total = self._text.length + 1
        room = Rows.blank(len(self._entries))
        self._entries[0] = self._text.empty_suffix
        waiting, done, finished = 1, 1, None  # Entries wait at the front until they fill a block.
        progress(_SORTING, 0, total)
        for first, stop in _passes(counts.sum(0), self._pass_size):
            bounds, places = _lay_out(counts[:, first:stop], waiting)
            dealing = self._pool.map(partial(self._deal, first), self._stretches, places)
            if finished:
                yield finished  # It is written while the threads deal.
            list(dealing)
            for sorted_now in self._pool.map(partial(self._sort, ranks), _tasks(bounds)):
                done += sorted_now
                progress(_SORTING, done, total)
            filled = int(bounds[-1])
            waiting = 0 if done == total else filled % MEM2_BLOCK_ROWS
            finished = self._encode(room.part(0, filled - waiting))
            self._entries[:waiting] = self._entries[filled - waiting : filled]
        assert finished
        yield finished

    def _deal_samples(self, stretch: tuple[int, int], places: I64) -> None:
        self._text.deal_samples(*stretch, places, self._entries)

    def _deal(self, first_bucket: int, stretch: tuple[int, int], places: I64) -> None:
        self._text.deal_suffixes(*stretch, first_bucket, places, self._entries)

    def _sort(self, ranks: U32 | None, bounds: I64) -> int:
        scratch = self._scratches.get()
        try:
            self._text.sort_buckets(self._entries, bounds, ranks, scratch)
        finally:
            self._scratches.put(scratch)
        return int(bounds[-1] - bounds[0])

    def _encode(self, rows: Rows) -> Rows:
        def encode(start: int) -> int | None:
            part = rows.part(start, start + _TASK_ENTRIES)
            entries = self._entries[start : start + part.count]
            sentinel = _native.encode_rows(entries, part.blocks, part.high, part.low)
            return None if sentinel is None else start + sentinel

        sentinels = set(self._pool.map(encode, range(0, rows.count, _TASK_ENTRIES))) - {None}
        return replace(rows, sentinel=next(iter(sentinels), None))


def _stretches(length: int, most: int) -> list[tuple[int, int]]:
    size = max(-(-length // most), _TASK_ENTRIES)
    size += -size % _native.COVER_PERIOD
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def _lay_out(counts: I64, offset: int) -> tuple[I64, I64]:
    """The bounds of the buckets among the entries, and where each stretch's part of each bucket starts."""
    bounds = offset + np.concatenate([[0], counts.sum(0).cumsum()])
    return bounds, np.ascontiguousarray(bounds[:-1] + counts.cumsum(0) - counts)


def _passes(sizes: I64, pass_size: int) -> Iterator[tuple[int, int]]:
    """Runs of buckets that fit a pass, up to the last suffix."""
    bounds = np.concatenate([[0], sizes.cumsum()])
    first = 0
    while bounds[first] < bounds[-1]:
        stop = int(np.searchsorted(bounds, bounds[first] + pass_size, "right")) - 1
        yield first, stop
        first = stop


def _tasks(bounds: I64) -> list[I64]:
    """The bounds of runs of buckets that are worth a task. The largest come first, so that threads end together."""
    cuts = np.searchsorted(bounds, np.arange(bounds[0], bounds[-1], _TASK_ENTRIES))
    tasks = [bounds[first : last + 1] for first, last in itertools.pairwise([*cuts, len(bounds) - 1])]
    return sorted((task for task in tasks if task[0] < task[-1]), key=lambda task: task[0] - task[-1])

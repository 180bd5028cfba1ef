"""Which lanes are read by many ranks, by which ones, and how those reach each other."""

import contextlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import cycle, islice
from typing import Any, ClassVar, NamedTuple, TypeVar

from mpiseq.engine.job import Job
from mpiseq.engine.queue import ranks_across_hosts
from mpiseq.engine.service import Service
from mpiseq.engine.tasks import Key
from mpiseq.engine.world import ROOT
from mpiseq.formats.fastq.holder import Holder
from mpiseq.formats.fastq.shared import FEWEST_RANKS, SMALLEST_FILE_BYTES, AnyChunk, Team, shared_chunks
from mpiseq.formats.fastq.span_order import SpanLimits
from mpiseq.formats.sheet.samples import Lane
from mpiseq.system import accounts
from mpiseq.system.budget import MIB

T = TypeVar("T")

# Each span reads about one deflate block of the next, so smaller ones would read too much twice.
_SMALLEST_SPAN_BYTES = MIB
_LEAST_TEXT_BYTES, _MOST_TEXT_BYTES = 4 * MIB, 16 * MIB
# A span may have twice the text that is aimed at, and its symbols have two bytes each.
_MEMORY_PER_TEXT_BYTE = 4
_MOST_SPANS_AHEAD = 256
_THREADS_PER_FURTHER_SPAN = 4


def form_teams(
    lanes: Mapping[Key, Sequence[int]], ranks: Sequence[int], threads: int, memory: int
) -> dict[Key, Team]:
    """The ranks are dealt out by the sizes of the lanes' files, so a rank holds as much for many lanes as for one.

    `threads` and `memory` are those of a rank.
    """
    text_bytes = min(max(memory // (2 * _MEMORY_PER_TEXT_BYTE), _LEAST_TEXT_BYTES), _MOST_TEXT_BYTES)
    fitting = memory // (_MEMORY_PER_TEXT_BYTE * text_bytes)
    spans_per_rank = max(2, min(fitting, 2 + threads // _THREADS_PER_FURTHER_SPAN))
    total, turns, teams = sum(map(sum, lanes.values())), cycle(ranks), {}
    for key, sizes in lanes.items():
        share = len(ranks) * sum(sizes) / total
        members = list(islice(turns, max(2, round(share))))
        ahead = max(1, round(min(share * spans_per_rank, _MOST_SPANS_AHEAD) / len(sizes)))
        file_bytes = max(_SMALLEST_SPAN_BYTES, min(sizes) // (2 * len(members)))
        teams[key] = Team(members, SpanLimits(ahead, file_bytes, text_bytes))
    return teams


class _Crew:
    """A rank's end of the calls between holders, while lanes are being read."""

    own: ClassVar["_Crew | None"] = None
    """Tasks and streams travel between ranks, so they cannot carry it."""

    def __init__(self, job: Job, teams: Mapping[Key, Team]) -> None:
        self.teams = teams
        self.holder = Holder()
        answer = partial(_apply_to, self.holder)
        threads = 2 + job.threads.count // _THREADS_PER_FURTHER_SPAN
        self.inflating = Service(job.world, answer, threads=threads, account=accounts.SENDING)
        # A task that waits for its text must not queue behind spans that are needed later.
        self.handing_out = Service(job.world, answer, account=accounts.SENDING)
        self.logging = Service(job.world, job.progress.log)

    def close(self) -> None:
        for service in self.inflating, self.handing_out, self.logging:
            service.close()


def _apply_to(holder: Holder, method: Callable[..., T], *arguments: Any) -> T:
    return method(holder, *arguments)


class SharedLane(NamedTuple):
    """Any rank may use it."""

    key: Key

    def chunks(self, lane: Lane, chunk_bases: int, known: Container[int]) -> Iterator[tuple[AnyChunk, int]]:
        crew = _Crew.own
        assert crew
        log = partial(crew.logging.call, ROOT)
        return shared_chunks(lane, chunk_bases, self, crew.teams[self.key], known, log)

    def call(self, rank: int, method: Callable[..., T], *arguments: Any) -> Future[T]:
        if not (crew := _Crew.own):  # A span that is no longer wanted may outlast the stage.
            return Future()
        service = crew.inflating if method in (Holder.open, Holder.scan) else crew.handing_out
        return service.call(rank, method, *arguments)


class SharedReading:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._planned: dict[Key, Sequence[int]] = {}

    def plan(self, lane: Key, sizes: Sequence[int]) -> SharedLane | None:
        """On the root, for a lane without pipes. None if one rank is to read it."""
        if self._job.world.size < FEWEST_RANKS or min(sizes) < SMALLEST_FILE_BYTES:
            return None
        self._planned[lane] = sizes
        return SharedLane(lane)

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """All ranks enter this together, once the lanes are planned, and stay while any is read."""
        job, world = self._job, self._job.world
        if world.size < FEWEST_RANKS or not world.broadcast(lambda: bool(self._planned)):
            yield
            return
        lanes, self._planned = self._planned, {}
        memories, threads = world.gather(job.budget.span_bytes), job.cores // world.size
        teams = world.broadcast(
            lambda: form_teams(lanes, ranks_across_hosts(job.hosts), threads, min(memories))
        )
        crew = _Crew.own = _Crew(job, teams)
        try:
            yield
        finally:
            _Crew.own = None
            crew.close()

"""Making many copies of the same data with one reading of it: each copy reads its share, and gets the rest.

A piece goes round a ring from the copy that read it, so a node's link carries the data once in each direction,
however many nodes there are. A rank asks for a piece when it has a place for it, and the bytes land right there.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from mpiseq.engine.threads import Threads
from mpiseq.engine.world import World
from mpiseq.system import accounts
from mpiseq.system.files import Receive

P = TypeVar("P")
Ring = Sequence[Sequence[int]]
"""For each copy, the ranks that make it."""

_PIECES_UNDER_WAY = 8
_FEWEST_FOR_A_RANK = 2
# A copy gets this many pieces from one source before any from the next, so its neighbour has long had them.
_LAPS_AT_ONCE = 32


@dataclass(frozen=True)
class Copy(Generic[P]):
    pieces: Sequence[P]
    fill: Callable[[P, Receive | None], None]
    """Make a piece: by `Receive`, or else from the original. Threads call it."""
    view: Callable[[P], memoryview]
    """The bytes of a piece that is made."""


class _Duty(NamedTuple):
    """A piece that a rank makes."""

    number: int
    hops: int
    """From the copy that read it."""
    giver: int | None
    is_passed_on: bool


@accounts.charged_to(accounts.PER_RANK)
def make_copies(world: World, threads: Threads, ring: Ring, copy: Copy[P] | None) -> None:
    """All ranks call this together, each with the ring that it is in, if any. All copies are whole after it."""
    channel = world.new_channel()
    if copy:
        _Member(world, channel, ring, copy).work(threads)
    world.barrier()


def duties(rank: int, ring: Ring, piece_count: int) -> list[_Duty]:
    """In an order in which each piece comes earlier for its giver, so that no ranks wait for each other."""
    place = next(place for place, ranks in enumerate(ring) if rank in ranks)
    own, givers = ring[place], ring[place - 1]
    found = []
    for lap in range(own.index(rank), -(-piece_count // len(ring)), len(own)):
        for number in range(lap * len(ring), min((lap + 1) * len(ring), piece_count)):
            hops = (place - number) % len(ring)
            giver = givers[lap % len(givers)] if hops else None
            found.append(_Duty(number, hops, giver, hops < len(ring) - 1))
    return sorted(found, key=lambda duty: (duty.number // len(ring) // _LAPS_AT_ONCE, duty.hops))


class _Member(Generic[P]):
    def __init__(self, world: World, channel: int, ring: Ring, copy: Copy[P]) -> None:
        self._world, self._channel, self._copy = world, channel, copy
        self._duties = duties(world.rank, ring, len(copy.pieces))
        sharers = next(len(ranks) for ranks in ring if world.rank in ranks)
        self._receivers = ThreadPoolExecutor(max(_FEWEST_FOR_A_RANK, _PIECES_UNDER_WAY // sharers), "ring")
        self._unmade = {duty.number for duty in self._duties}
        self._owed = {duty.number for duty in self._duties if duty.is_passed_on}
        self._wanted: dict[int, tuple[int, int]] = {}
        """The rank that has asked for a piece, and the tag of its place."""
        # Filled by other threads, which may not call MPI.
        self._requests: deque[tuple[int, int, int]] = deque()
        self._ended: deque[tuple[int, Future[None]]] = deque()

    def work(self, threads: Threads) -> None:
        making = [self._begin(duty, threads) for duty in self._duties]
        try:
            while self._unmade or self._owed:
                self._world.idle(is_awaited=True)
                self._step()
        finally:
            # A thread that is receiving stays, and so its place does, for a piece may yet arrive.
            self._receivers.shutdown(wait=False)
            for future in making:
                future.cancel()

    def _begin(self, duty: _Duty, threads: Threads) -> Future[None]:
        fill = partial(self._copy.fill, self._copy.pieces[duty.number])
        if duty.giver is None:
            future = threads.submit(partial(fill, None))
        else:
            future = self._receivers.submit(fill, partial(self._receive, duty.giver, duty.number))
        future.add_done_callback(lambda _: self._ended.append((duty.number, future)))
        future.add_done_callback(self._world.wake)
        return future

    def _receive(self, giver: int, number: int, place: memoryview) -> None:
        tag, arrival = self._world.post.expect_bytes(place)
        self._requests.append((giver, number, tag))
        self._world.wake()
        arrival.result()

    def _step(self) -> None:
        post = self._world.post
        while self._ended:
            number, future = self._ended.popleft()
            future.result()
            self._unmade.remove(number)
        while self._requests:
            giver, number, tag = self._requests.popleft()
            post.send([giver], self._channel, (number, tag))
        while letter := post.take(self._channel):
            taker, (number, tag) = letter
            self._wanted[number] = taker, tag
        for number in self._wanted.keys() - self._unmade:
            post.send_bytes(*self._wanted.pop(number), self._copy.view(self._copy.pieces[number]))
            self._owed.remove(number)

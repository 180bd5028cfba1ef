"""Messages between ranks, sent and received without ever blocking."""

import itertools
import pickle
import time
from collections import defaultdict, deque
from collections.abc import Container, Iterable
from concurrent.futures import Future
from types import ModuleType
from typing import Any, NamedTuple

from mpiseq.system import accounts, traffic

_BULKY_BYTES = 8192
_PICKLED = 0
_HIGHEST_TAG = 32767  # Every MPI allows that.


class _Transfer(NamedTuple):
    request: Any
    peer: int
    content: bytes | bytearray | memoryview
    since: float
    arrival: Future[None] | None = None
    """Of bare bytes."""


class Post:
    """Carries picklable messages on numbered channels. Those from one rank arrive in the order sent."""

    def __init__(self, mpi: ModuleType) -> None:
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD
        self._rank: int = self._comm.rank
        self._status = mpi.Status()
        self._sending: list[_Transfer] = []
        self._receiving: list[_Transfer] = []
        self._inboxes: defaultdict[int, deque[tuple[int, Any]]] = defaultdict(deque)
        self._tags = itertools.count()
        self._places: dict[int, tuple[memoryview, Future[None]]] = {}
        self._advanced_at = 0.0
        self.on_this_host: Container[int] = range(self._comm.size)
        """Messages to and from any other rank count as traffic."""
        self.channels_of_all: set[int] = set()
        """Those on which every rank gets its share, so that receiving is no serial work of the root."""

    def send(self, ranks: Iterable[int], channel: int, message: object) -> None:
        content = b""
        for rank in ranks:
            if rank == self._rank:
                self._inboxes[channel].append((rank, message))
                continue
            content = content or pickle.dumps((channel, message), pickle.HIGHEST_PROTOCOL)
            self.send_bytes(rank, _PICKLED, content)

    def expect_bytes(self, place: memoryview) -> tuple[int, Future[None]]:
        """The tag that makes `send_bytes` fill this place, and the arrival. Any thread may call this."""
        while (tag := next(self._tags) % (_HIGHEST_TAG + 1)) == _PICKLED or tag in self._places:
            pass
        arrival: Future[None] = Future()
        self._places[tag] = place, arrival
        return tag, arrival

    def send_bytes(self, rank: int, tag: int, content: bytes | memoryview) -> None:
        # A synchronous send completes only once it is matched, so `settled` means nothing is in flight.
        self._sending.append(
            _Transfer(self._comm.Issend(content, rank, tag), rank, content, time.monotonic())
        )
        if rank not in self.on_this_host:
            traffic.count(traffic.SENT, len(content))

    def take(self, channel: int) -> tuple[int, Any] | None:
        """The oldest message on a channel, after its sender's rank."""
        inbox = self._inboxes.get(channel)
        if not inbox:
            return None
        if len(inbox) == 1:
            del self._inboxes[channel]
        return inbox.popleft()

    def advance(self) -> bool:
        """Let MPI make progress. Tells whether anything arrived."""
        self._count_waiting()
        while (incoming := self._comm.Improbe(status=self._status)) is not None:
            if not self._receiving:  # So far, this poll was like any other.
                accounts.settle(accounts.POLLING)
            self._begin_receiving(incoming)
        self._sending = [transfer for transfer in self._sending if not transfer.request.Test()]
        unfinished: list[_Transfer] = []
        held_up: set[int] = set()
        for transfer in self._receiving:
            if transfer.peer in held_up or not transfer.request.Test():
                held_up.add(transfer.peer)
                unfinished.append(transfer)
            elif transfer.arrival:
                transfer.arrival.set_result(None)
                accounts.settle(accounts.PER_RANK)
            else:
                channel, message = pickle.loads(transfer.content)
                self._inboxes[channel].append((transfer.peer, message))
                if channel in self.channels_of_all:
                    accounts.settle(accounts.PER_RANK)
        arrived = len(unfinished) < len(self._receiving)
        self._receiving = unfinished
        return arrived

    def _begin_receiving(self, incoming: Any) -> None:
        sender, tag, size = self._status.source, self._status.tag, self._status.Get_count()
        place, arrival = (bytearray(size), None) if tag == _PICKLED else self._places.pop(tag)
        self._receiving.append(_Transfer(incoming.Irecv(place), sender, place, time.monotonic(), arrival))
        if sender not in self.on_this_host:
            traffic.count(traffic.RECEIVED, size)

    def _count_waiting(self) -> None:
        """The time for which a message from another host has begun to arrive, and is not yet whole."""
        before, self._advanced_at = self._advanced_at, time.monotonic()
        if any(transfer.peer not in self.on_this_host for transfer in self._receiving):
            traffic.count(traffic.RECEIVED, 0, self._advanced_at - before)

    @property
    def in_transit_since(self) -> float | None:
        """When the latest large message that is under way set out. It moves only while both ends call `advance`."""
        bulk = (sent for sent in self._sending if len(sent.content) > _BULKY_BYTES)
        return max((transfer.since for transfer in itertools.chain(self._receiving, bulk)), default=None)

    @property
    def is_sending_bulk(self) -> bool:
        return any(len(sent.content) > _BULKY_BYTES for sent in self._sending)

    @property
    def settled(self) -> bool:
        return not self._sending and not self._receiving

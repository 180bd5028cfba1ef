"""Calls from any thread to a function on any rank. The main threads carry them, whatever else they wait for."""

import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from mpiseq.engine.world import World
from mpiseq.errors import MpiseqError
from mpiseq.system import accounts


class _Request(NamedTuple):
    ticket: int
    arguments: tuple[Any, ...]


class _Reply(NamedTuple):
    ticket: int
    result: Any = None
    error: MpiseqError | None = None


class Service:
    """Every rank makes its own, at the same point among its collectives, and closes it once all are done with it.

    `answer` runs in the service's threads, in the order of each caller's calls. It may return a future.
    """

    def __init__(
        self,
        world: World,
        answer: Callable[..., Any],
        *,
        threads: int = 1,
        is_urgent: bool = False,
        account: str = accounts.PER_RANK,
    ) -> None:
        """A rank with an urgent service naps only briefly.

        `account` pays for the main thread's sending. If it is the serial one, it pays for receiving too.
        """
        self.is_urgent = is_urgent
        self._world = world
        self._answer = answer
        self._account = account
        self._channel = world.new_channel()
        self._pool = ThreadPoolExecutor(threads, "service")
        self._tickets = itertools.count()
        self._awaited: dict[int, Future[Any]] = {}
        self._outbox: deque[tuple[int, _Request | _Reply]] = deque()
        world.services.append(self)
        if account != accounts.SERIAL:
            world.post.channels_of_all.add(self._channel)

    def call(self, rank: int, *arguments: Any) -> Future[Any]:
        """The main thread must wait for the result through the world."""
        ticket = next(self._tickets)
        future = self._awaited[ticket] = Future()
        self._send(rank, _Request(ticket, arguments))
        return future

    def close(self) -> None:
        self._world.services.remove(self)
        self._pool.shutdown(wait=False, cancel_futures=True)

    def attend(self) -> None:
        post = self._world.post
        while self._outbox:
            rank, message = self._outbox.popleft()
            with accounts.charged_to(self._account):
                post.send([rank], self._channel, message)
        while letter := post.take(self._channel):
            self._receive(*letter)
            if self._channel in post.channels_of_all:
                accounts.settle(accounts.PER_RANK)

    def _send(self, rank: int, message: _Request | _Reply) -> None:
        if rank == self._world.rank:
            self._receive(rank, message)
        else:
            self._outbox.append((rank, message))
            self._world.wake()

    def _receive(self, sender: int, message: _Request | _Reply) -> None:
        if isinstance(message, _Request):
            answering = self._pool.submit(self._answer, *message.arguments)
            answering.add_done_callback(partial(self._reply, sender, message.ticket))
        elif message.error:
            self._awaited.pop(message.ticket).set_exception(message.error)
        else:
            self._awaited.pop(message.ticket).set_result(message.result)

    def _reply(self, caller: int, ticket: int, answering: Future[Any]) -> None:
        if answering.cancelled():
            return
        if error := answering.exception():
            self._send(caller, _Reply(ticket, error=self._world.explain(error)))
        elif isinstance(result := answering.result(), Future):
            result.add_done_callback(partial(self._reply, caller, ticket))
        else:
            self._send(caller, _Reply(ticket, result))

"""The ranks of a job: how they wait, agree and end together.

Only the main thread calls these methods. Every wait sleeps, and notices when the job is ending.
"""

import errno
import itertools
import math
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal, NoReturn, Protocol, TypeVar

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.engine import library
from mpiseq.engine.post import Post
from mpiseq.engine.pulse import Pulse
from mpiseq.errors import DiskFull, Interrupted, MpiseqError, ResourceError, Signalled
from mpiseq.system import accounts, checks, folders, launch, traffic

T = TypeVar("T")

ROOT = 0

_FAILURE, _HALT, _QUIET, _RELEASE, _PULSE, _FIRST_FREE_CHANNEL = range(6)
_BRANCHES = 32
_SHORTEST_NAP = 0.0001
_BRIEF_NAP = 0.004
_LONGEST_NAP = 0.02
_NAP_PER_TIME_IN_TRANSIT = 1 / 8
_CPU_SECONDS_PER_POLL = 0.00015
_SECONDS_TO_END = 15.0
_SECONDS_TO_FORWARD_OUTPUT = 0.3


class Halted(BaseException):
    """The root has ended the job, and has told the user why."""

    def __init__(self, exit_status: int) -> None:
        self.exit_status = exit_status


class RanksLost(Interrupted):
    """Some ranks do not answer, so the job cannot end in good order."""


class Attended(Protocol):
    is_urgent: bool

    def attend(self) -> None: ...


def _place_in_tree(rank: int, size: int) -> tuple[int, list[range]]:
    """A rank's parent, and the ranks behind each of its children. Each child is the first of those."""
    parent, ranks = ROOT, range(size)
    while True:
        width = max(1, -(-(len(ranks) - 1) // _BRANCHES))
        branches = [ranks[start : start + width] for start in range(1, len(ranks), width)]
        if ranks.start == rank:
            return parent, branches
        parent, ranks = ranks.start, next(branch for branch in branches if rank in branch)


class World:
    def __init__(self, heartbeat_timeout: float, written: Sequence[Path] = ()) -> None:
        """`written` are the folders that the job writes to."""
        self._written = written
        self._signals: list[int] = []
        for number in launch.stop_signals():
            signal.signal(number, lambda received, _: self._signals.append(received))
        self._mpi = library.initialise()
        self._comm = self._mpi.COMM_WORLD
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.is_root = self.rank == ROOT
        self.own_account = accounts.SERIAL if self.is_root else accounts.PER_RANK
        accounts.switch(self.own_account)
        self.host = socket.gethostname()
        self.post = Post(self._mpi)
        self._parent, self._branches = _place_in_tree(self.rank, self.size)
        self._channels = itertools.count(_FIRST_FREE_CHANNEL)
        self._alarm = threading.Event()
        self._nap = _SHORTEST_NAP
        self._quiet_since = time.monotonic()
        self._pulse = Pulse(
            self.post, _PULSE, range(1, self.size) if self.is_root else [ROOT], heartbeat_timeout
        )
        self.on_attend: Callable[[], None] = lambda: None
        """Called often, however the main thread waits."""
        self.services: list[Attended] = []

    # Waiting

    def wake(self, *_: object) -> None:
        """End the main thread's nap. Any thread may call this."""
        self._alarm.set()

    def idle(self, *, is_awaited: bool = False) -> None:
        """Move messages, or nap if there are none. Raises when the job is ending.

        A rank naps briefly if others may be waiting for its answer, as they always may for the root's.
        """
        self.attend()
        self._advance_or_nap(is_awaited)

    def attend(self) -> None:
        """Show that this rank is alive. Raises when the job is ending."""
        self._beat()
        if self._signals:
            cause = signal.Signals(self._signals.pop()).name
            self.post.send([ROOT], _FAILURE, Signalled(cause))
        if failure := self.post.take(_FAILURE):
            raise failure[1]
        if halt := self.post.take(_HALT):
            raise Halted(halt[1])

    def _beat(self) -> None:
        self.on_attend()
        for service in self.services:
            service.attend()
        if silent := self._pulse.silent_peers():
            raise RanksLost(
                f"rank {', '.join(map(str, silent))} gave no sign of life for {self._pulse.timeout:g} s. "
                "The same command resumes the job."
            )

    def _advance_or_nap(self, is_awaited: bool = False) -> None:
        is_sending = self.post.is_sending_bulk
        arrived = self.post.advance()
        if arrived or self._alarm.wait(self._next_nap()):
            self._alarm.clear()
            self._nap = _SHORTEST_NAP
            self._quiet_since = time.monotonic()
        else:
            is_serving = any(service.is_urgent for service in self.services)
            askers = self.size - 1 if is_awaited or self.is_root else min(self.size - 1, is_serving)
            self._nap = min(self._nap * 1.5, self._awaited_nap(askers) if askers else _LONGEST_NAP)
        if arrived:
            accounts.settle(self.own_account)
        else:
            accounts.settle(accounts.SENDING if is_sending else accounts.POLLING)

    def _next_nap(self) -> float:
        """On a slow link, eager polling would take a core, and gain nothing."""
        if (since := self.post.in_transit_since) is None:
            return self._nap
        return min(max((time.monotonic() - since) * _NAP_PER_TIME_IN_TRANSIT, _SHORTEST_NAP), _BRIEF_NAP)

    def _awaited_nap(self, askers: int) -> float:
        """The nap at which polling costs this rank as much as the delay costs the rank that asks next."""
        quiet_seconds = time.monotonic() - self._quiet_since
        balanced = math.sqrt(2 * _CPU_SECONDS_PER_POLL * quiet_seconds / askers)
        return min(max(balanced, _BRIEF_NAP), _LONGEST_NAP)

    def wait(self, future: Future[T]) -> T:
        future.add_done_callback(self.wake)
        with accounts.charged_to(accounts.POLLING):
            while not future.done():
                self.idle()
        return future.result()

    def receive(self, channel: int) -> tuple[int, Any]:
        self._nap = _SHORTEST_NAP
        with accounts.charged_to(accounts.POLLING):
            while (letter := self.post.take(channel)) is None:
                self.idle()
        return letter

    # Collectives: every rank calls these in the same order. They pass along a tree of plain messages, because
    # MPI's own can be neither slept in nor left when a rank fails.

    def new_channel(self) -> int:
        return next(self._channels)

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root, and an empty list elsewhere."""
        channel = self.new_channel()
        branches = dict(self.receive(channel) for _ in self._branches)
        values = [value, *(value for ranks in self._branches for value in branches[ranks.start])]
        if self.is_root:
            return values
        self.post.send([self._parent], channel, values)
        return []

    def broadcast(self, make: Callable[[], T]) -> T:
        """What `make` returns on the root, which alone calls it."""
        channel = self.new_channel()
        value: T = self.alone(make) if self.is_root else self.receive(channel)[1]
        self.post.send([ranks.start for ranks in self._branches], channel, value)
        return value

    def deal(self, make: Callable[[], Sequence[T]]) -> Sequence[T]:
        """This rank's share of the root's items. Item `i` goes to rank `i % size`."""
        channel = self.new_channel()
        items = self.alone(make) if self.is_root else ()
        shares = (
            [items[rank :: self.size] for rank in range(self.size)]
            if self.is_root
            else self.receive(channel)[1]
        )
        for ranks in self._branches:
            self.post.send([ranks.start], channel, shares[ranks.start - self.rank : ranks.stop - self.rank])
        share: Sequence[T] = shares[0]
        return share

    @staticmethod
    @accounts.charged_to(accounts.SERIAL)
    def alone(make: Callable[[], T]) -> T:
        """Work that the root does for the whole job."""
        return make()

    def all_gather(self, value: T) -> list[T]:
        values = self.gather(value)
        return self.broadcast(lambda: values)

    def any(self, value: bool) -> bool:
        values = self.gather(value)
        return self.broadcast(lambda: any(values))

    def barrier(self) -> None:
        self.any(False)

    def reduce(self, values: I64, operation: Literal["SUM", "MAX"]) -> I64:
        """Element by element, over all ranks."""
        total = np.empty_like(values)
        self.barrier()
        self._complete(self._comm.Iallreduce(values, total, getattr(self._mpi, operation)))
        return total

    # These two spin until all ranks have joined, so they follow a barrier.

    def all_to_all(self, values: I64) -> I64:
        """Give `values[r]` to rank `r`."""
        received = np.empty_like(values)
        self._complete(self._comm.Ialltoall(values, received))
        return received

    def all_to_all_bytes(self, data: U8, send_sizes: I64, receive_sizes: I64) -> U8:
        """Give each rank its stretch of `data`. Returns what all ranks gave this one, end to end."""
        received = np.empty(receive_sizes.sum(), np.uint8)
        start = time.monotonic()
        self._complete(self._comm.Ialltoallv((data, send_sizes.tolist()), (received, receive_sizes.tolist())))
        if far := [rank for rank in range(self.size) if rank not in self.post.on_this_host]:
            traffic.count(traffic.SENT, int(send_sizes[far].sum()))
            traffic.count(traffic.RECEIVED, int(receive_sizes[far].sum()), time.monotonic() - start)
        return received

    @accounts.charged_to(accounts.PER_RANK)
    def _complete(self, request: Any) -> None:
        while not request.Test():
            self._beat()
            # A rank that has failed will never join. A signal can wait, since all ranks go on meanwhile.
            if failure := self.post.take(_FAILURE):
                if not isinstance(failure[1], Signalled):
                    raise failure[1]
                self._signals.append(signal.Signals[failure[1].args[0]])
            os.sched_yield()

    # Ending

    def explain(self, error: BaseException) -> MpiseqError:
        """Any exception as an error for the user, with its traceback as text for `--debug`."""
        where = f"on rank {self.rank} ({self.host})"
        if isinstance(error, MpiseqError):
            explained = error
        elif isinstance(error, self._mpi.Exception):  # As when a rank dies in the middle of a message.
            explained = RanksLost(
                f"MPI failed {where}: {str(error).splitlines()[0]} The same command resumes the job."
            )
        elif isinstance(error, MemoryError):
            explained = ResourceError(f"out of memory {where}. Lower --memory, --threads or the rank count.")
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            explained = DiskFull(f"{error}.")
        elif isinstance(error, OSError):
            explained = ResourceError(f"{error} {where}")
        else:
            explained = MpiseqError(f"unexpected {error!r} {where}. Run with --debug, and report the result.")
        if isinstance(explained, DiskFull) and not explained.where:
            disks = sorted(map(folders.disk_of, self._written), key=lambda disk: disk.free)
            room = (f", with {checks.amount(disk.free)} free in {disk.folder}" for disk in disks)
            explained.where = f" {where}{''.join(room)}"
        explained.trace = explained.trace or "".join(traceback.format_exception(error))
        return explained

    def fail(self, error: MpiseqError) -> int:
        """Hand an error to the root, and return the exit status that it decides on."""
        self.post.send([ROOT], _FAILURE, error)
        try:
            while True:
                self.idle()
        except Halted as halt:
            return halt.exit_status

    def abort(self, exit_status: int) -> NoReturn:
        self._comm.Abort(exit_status or 1)
        os._exit(exit_status or 1)

    def halt_others(self, exit_status: int) -> None:
        self.post.send(range(1, self.size), _HALT, exit_status)

    def settle(self, exit_status: int) -> None:
        """Wait until no message is in flight on any rank."""
        # After a success, a rank may still be removing a lot of files.
        deadline = time.monotonic() + max(_SECONDS_TO_END, 0 if exit_status else self._pulse.timeout)

        def wait_until(condition: Callable[[], object]) -> None:
            self._nap = _SHORTEST_NAP
            while not condition():
                if time.monotonic() > deadline:
                    raise RanksLost(
                        "a rank did not answer while the job ended. The same command resumes the job."
                    )
                self._advance_or_nap()

        wait_until(lambda: self.post.settled)
        self.post.send([ROOT], _QUIET, None)
        if self.is_root:
            for _ in range(self.size):
                wait_until(lambda: self.post.take(_QUIET))
            self.post.send(range(self.size), _RELEASE, None)
        wait_until(lambda: self.post.take(_RELEASE))
        wait_until(lambda: self.post.settled)

    def leave(self, exit_status: int) -> NoReturn:
        if not exit_status:
            self._mpi.Finalize()
            sys.exit(0)  # MPICH signs off with its launcher only in an exit handler.
        # A thread may be inside the aligner, where it cannot be interrupted, so the process must end at once.
        if library.is_under_hydra():
            # Hydra would take that for a crash and report its own status. It passes on that of an abort.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            time.sleep(_SECONDS_TO_FORWARD_OUTPUT if self.is_root else _SECONDS_TO_END)
            self.abort(exit_status)
        self._mpi.Finalize()
        os._exit(exit_status)

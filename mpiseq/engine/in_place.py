"""Writing the pieces of an output straight to their places in it.

A task holds its pieces in memory, and tells the root their sizes. Once the root knows those of all tasks before it,
it answers with their offsets. What cannot wait for that goes to the store like any blob, and is copied when gathering.
"""

import contextlib
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from isal.isal_zlib import crc32

from mpiseq.arrays import Bytes
from mpiseq.engine.job import Job
from mpiseq.engine.service import Service
from mpiseq.engine.stage import P, QueuedStage, Results
from mpiseq.engine.store import Blob, BlobWriter, Store, is_in_place
from mpiseq.engine.tasks import Key
from mpiseq.engine.world import ROOT
from mpiseq.system import accounts

T = TypeVar("T")

# A piece that waits is lost with the launch, so behind a slow task it goes to the store.
_MOST_SECONDS_TO_WAIT = 30

Places = Mapping[str, tuple[str, int]]
"""For each output that has room for a task's piece, the file in the store and the offset."""


class _Output:
    """On the root."""

    def __init__(self, file: str, header_size: int, saved: Sequence[Blob]) -> None:
        self.file, self.offset = file, header_size
        self._taken = sorted((blob["offset"] + blob["size"], blob["offset"]) for blob in saved)

    def has_room(self, size: int) -> bool:
        """A piece that is made again, by another version of a library, may not fit between those that are saved."""
        following = bisect_right(self._taken, self.offset, key=lambda stretch: stretch[0])
        return following == len(self._taken) or self.offset + size <= self._taken[following][1]


class Layout:
    """On the root: where a group's pieces go. Any thread may use it."""

    def __init__(
        self,
        store: Store,
        group: str,
        header_sizes: Mapping[str, int],
        tasks: Sequence[str],
        saved: Mapping[str, Mapping[str, Blob]],
    ) -> None:
        """`tasks` are in the order of their pieces. Those that are `saved` have a blob for some of the outputs."""
        self._outputs = {}
        for name, size in header_sizes.items():
            placed = [own[name] for own in saved.values() if name in own and is_in_place(own[name])]
            file = placed[0]["file"] if placed else store.begin_output(group, name)
            self._outputs[name] = _Output(file, size, placed)
        self._tasks, self._next = tasks, 0
        self._sizes = {
            task: {name: blob["size"] for name, blob in own.items()} for task, own in saved.items()
        }
        self._asked: dict[str, tuple[Future[Places | None], float]] = {}
        self._patience: float = _MOST_SECONDS_TO_WAIT
        self._lock = threading.Lock()

    def ask(self, task: str, sizes: dict[str, int]) -> Future[Places | None]:
        """None if a task before it has failed, or takes too long."""
        with self._lock:
            self._sizes[task] = sizes
            places: Future[Places | None] = Future()
            self._asked[task] = places, time.monotonic()
            self._answer()
        return places

    def abandon(self) -> None:
        with self._lock:
            self._patience = 0
            self._answer()

    def end_long_waits(self) -> None:
        with self._lock:
            self._answer()

    def _answer(self) -> None:
        while self._next < len(self._tasks) and (task := self._tasks[self._next]) in self._sizes:
            places = {}
            for name, size in self._sizes.pop(task).items():
                output = self._outputs[name]
                if output.has_room(size):
                    places[name] = output.file, output.offset
                output.offset += size
            if task in self._asked:
                self._asked.pop(task)[0].set_result(places)
            self._next += 1
        while (
            self._asked
            and time.monotonic() - self._asked[oldest := next(iter(self._asked))][1] >= self._patience
        ):
            self._asked.pop(oldest)[0].set_result(None)


class _Allowance:
    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
        return fits

    def give_back(self, size: int) -> None:
        with self._lock:
            self._left += size


class Draft:
    """One piece. It is written like a blob, whose file and offset are filled in later."""

    def __init__(self, log: BlobWriter, allowance: _Allowance) -> None:
        self.blob = Blob(file="", offset=0, size=0, crc32=0)
        self.is_held = True
        self._log, self._allowance = log, allowance
        self._data = bytearray()

    def write(self, data: Bytes) -> None:
        view = np.frombuffer(data, np.uint8).data
        if self.is_held and not self._allowance.take(len(view)):
            self._log.write(self.release())
        if self.is_held:
            self._data += view
        else:
            self._log.write(view)

    def end_blob(self) -> Blob:
        if self.is_held:
            self.blob["size"], self.blob["crc32"] = len(self._data), crc32(self._data)
        else:
            self.blob.update(self._log.end_blob())
        return self.blob

    def release(self) -> bytearray:
        data, self._data, self.is_held = self._data, bytearray(), False
        self._allowance.give_back(len(data))
        return data


class Drafts(NamedTuple):
    """Where a task writes: its piece of each output to a draft, and all else to `log`."""

    log: BlobWriter
    of: Mapping[str, Draft]


class InPlace:
    """Every rank has one while the stage runs. `layouts` are the root's, by group."""

    is_urgent = False

    def __init__(self, job: Job, layouts: Mapping[str, Layout]) -> None:
        self._store, self._world, self._layouts = job.store, job.world, layouts
        self._next_look = 0.0
        job.world.services.append(self)
        self._allowance = _Allowance(job.budget.waiting_bytes(job.threads.count))
        self._writers = ThreadPoolExecutor(job.threads.count, "write")
        self._root = Service(job.world, self._offsets, account=job.world.own_account)

    @accounts.charged_to(accounts.SERIAL)
    def _offsets(self, key: Key, sizes: dict[str, int]) -> Future[Places | None]:
        return self._layouts[key.group].ask(key.task, sizes)

    def attend(self) -> None:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 1
            for layout in self._layouts.values():
                layout.end_long_waits()

    def close(self) -> None:
        self._world.services.remove(self)
        self._root.close()
        self._writers.shutdown(cancel_futures=True)

    def run(
        self,
        key: Key,
        outputs: Sequence[str],
        make: Callable[[Drafts], T],
        on_turn: Callable[[], None] = lambda: None,
    ) -> T | Future[T]:
        """What `make` returns, once its blobs are durable. `on_turn` is called when all earlier tasks have run."""
        with self._store.open_log(key.group, "pieces") as log:
            drafts = {name: Draft(log, self._allowance) for name in outputs}
            try:
                result = make(Drafts(log, drafts))
            except BaseException:
                for draft in drafts.values():
                    draft.release()
                raise
            held = {name: draft for name, draft in drafts.items() if draft.is_held}
            if len(held) < len(drafts):  # What has been written is not to wait for the rest.
                for draft in held.values():
                    draft.blob.update(log.end_blob(draft.release()))
                held = {}
        written: Future[T] = Future()

        def write(answer: Future[Places | None]) -> None:
            try:
                if (places := answer.result()) is not None:
                    on_turn()
                for name, draft in held.items():
                    self._write(key.group, draft, (places or {}).get(name))
                written.set_result(result)
            except BaseException as error:
                written.set_exception(error)

        asked = self._root.call(ROOT, key, {name: draft.blob["size"] for name, draft in drafts.items()})
        asked.add_done_callback(lambda answer: self._writers.submit(write, answer))
        return written if held else result

    def _write(self, group: str, draft: Draft, place: tuple[str, int] | None) -> None:
        if place and draft.blob["size"]:
            draft.blob["file"], draft.blob["offset"] = place
            self._store.write_in_place(draft.blob, draft.release())
        else:
            draft.blob.update(self._store.append(group, "pieces", draft.release())[0])


class WritingInPlace(QueuedStage[P]):
    """A stage whose tasks run through `in_place`. A result has each piece's blob as `data`, under its output's name."""

    def __init__(self, pipeline: P) -> None:
        super().__init__(pipeline)
        self._layouts: dict[str, Layout] = {}
        self.in_place: InPlace

    def lay_out(
        self, group: str, header_sizes: Mapping[str, int], tasks: Sequence[str], results: Results
    ) -> None:
        """While planning. `tasks` are in the order of their pieces."""
        saved = {
            task: {output: notes[output]["data"] for output in header_sizes if notes.get(output)}
            for task, notes in results[self.name].items()
        }
        self._layouts[group] = Layout(self.job.store, group, header_sizes, tasks, saved)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.in_place = InPlace(self.job, self._layouts)
        yield
        self.in_place.close()
        self._layouts.clear()

    def abandon(self, group: str) -> None:
        self._layouts[group].abandon()

"""Sending chunks' records to the owners of their stripes, while the aligning goes on."""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future

import numpy as np

from mpiseq.arrays import equal_runs
from mpiseq.engine.attempts import untimed
from mpiseq.engine.job import Job
from mpiseq.engine.service import Service
from mpiseq.formats.bam.blocks import Labelled, pack
from mpiseq.tools.stripes import Stripes

_Outgoing = defaultdict[int, defaultdict[str, list[Labelled]]]
"""By owner and sample."""


class Sender:
    """Any thread may use it, and waits if the owners fall behind."""

    def __init__(self, job: Job, stripes: Mapping[str, Stripes], owners: Service) -> None:
        self._job, self._stripes, self._owners = job, stripes, owners
        self.chunks: defaultdict[str, list[int]] = defaultdict(list)
        """Those of each sample that this rank has sent."""
        self._outgoing = _nothing()
        self._outgoing_bytes = 0
        self._in_flight: deque[tuple[list[Future[None]], int]] = deque()
        self._lock = threading.Lock()

    @untimed()
    def send(self, sample: str, chunk: int, placed: Labelled) -> None:
        """The records are sorted, and labelled with their templates. `chunk` orders it among the sample's."""
        if sample not in self._stripes:  # It is finished, and only its checkpoint has lost the chunk.
            return
        job = self._job
        batch = Labelled(placed.records, placed.labels + np.uint64(chunk << 32))
        owners = self._stripes[sample].owners(batch.records.sort_keys(), turn=chunk)
        if (np.diff(owners) < 0).any():
            order = np.argsort(owners, kind="stable")
            batch, owners = batch.take(order), owners[order]
        with self._lock:
            self.chunks[sample].append(chunk)
            for start, stop in equal_runs(owners):
                self._outgoing[int(owners[start])][sample].append(batch.slice(start, stop))
            self._outgoing_bytes += len(batch.records.data)
            if self._outgoing_bytes < job.budget.batch_bytes(job.world.size):
                return
            self._wait_for_owners(job.budget.parcel_bytes - self._outgoing_bytes)
            outgoing, size = self._take()
        self._post(outgoing, size)

    def finish(self) -> None:
        """Returns when the owners have everything."""
        self._post(*self._take())
        self._wait_for_owners(-1)

    def _take(self) -> tuple[_Outgoing, int]:
        taken = self._outgoing, self._outgoing_bytes
        self._outgoing, self._outgoing_bytes = _nothing(), 0
        return taken

    def _post(self, outgoing: _Outgoing, size: int) -> None:
        def parcel(owner: int, batches: list[Labelled]) -> Labelled | bytes:
            batch = Labelled.concatenate(batches)
            return batch if owner in self._job.world.post.on_this_host else pack(batch)

        parcels = [
            (owner, {sample: parcel(owner, batches) for sample, batches in by_sample.items()})
            for owner, by_sample in outgoing.items()
        ]
        self._in_flight.append(([self._owners.call(*addressed) for addressed in parcels], size))

    def _wait_for_owners(self, most_bytes: int) -> None:
        """Until at most that much is in flight."""
        while self._in_flight and sum(size for _, size in self._in_flight.copy()) > most_bytes:
            for receipt in self._in_flight.popleft()[0]:
                receipt.result()


def _nothing() -> _Outgoing:
    return defaultdict(lambda: defaultdict(list))

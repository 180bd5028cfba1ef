"""A rank as the owner of stripes: it keeps what arrives in sorted runs, and hands out their blocks."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np

from mpiseq.arrays import I64, U64
from mpiseq.engine.job import Job
from mpiseq.formats.bam.blocks import Labelled, unpack
from mpiseq.system import folders
from mpiseq.system.shelf import Shelf
from mpiseq.tools.holdings import Holdings, Selection
from mpiseq.tools.stripes import Stripes

# Short runs are sorted in memory that the last one used, and leave little to do when aligning ends.
_RUNS_WANTED, _LEAST_RUN_BYTES = 16, 8 << 20
# Runs are merged ahead if they are many, and the regions would read several times what they need.
_MOST_RUNS_UNMERGED = 32
_MOST_TIMES_READ = 4


class Owner:
    def __init__(self, job: Job, stripes: Mapping[str, Stripes], expected_bytes: int) -> None:
        self._job, self._stripes = job, stripes
        self._run_bytes = max(expected_bytes // _RUNS_WANTED, _LEAST_RUN_BYTES)
        self._arrived: defaultdict[str, list[Labelled]] = defaultdict(list)
        self._arrived_bytes = 0

    @cached_property
    def shelf(self) -> Shelf:
        """Made late, because loading the index may lower the budget."""
        job = self._job
        # A scratch folder that is in memory would count against the job's limit.
        has_disk = job.options.scratch and folders.disk_of(job.scratch).filesystem != "tmpfs"
        return Shelf(job.budget.shelf_bytes(job.threads.count), job.scratch if has_disk else None, job.out)

    @cached_property
    def holdings(self) -> dict[str, Holdings]:
        return {sample: Holdings(stripes, self.shelf) for sample, stripes in self._stripes.items()}

    def close(self) -> None:
        self.shelf.close()

    def receive(self, parcel: Mapping[str, Labelled | bytes]) -> None:
        """In one thread."""
        for sample, content in parcel.items():
            batch = content if isinstance(content, Labelled) else unpack(content)
            self._arrived[sample].append(batch)
            self._arrived_bytes += len(batch.records.data)
        if self._arrived_bytes >= min(self._run_bytes, self._job.budget.run_bytes):
            self._arrived_bytes = 0
            for sample in list(self._arrived):
                held = self.holdings[sample]
                held.add_run(map(held.keep, self._sorted(sample)))

    def finish(self) -> None:
        """On the main thread, once all has arrived."""
        threads = self._job.threads
        for sample, held in self.holdings.items():
            if sample in self._arrived:
                held.add_run(threads.map(held.keep, threads.run(partial(self._sorted, sample))))
            held.close()

    def _sorted(self, sample: str) -> list[Selection]:
        return self.holdings[sample].cut_into_blocks(Labelled.concatenate(self._arrived.pop(sample)))

    def prepare_for(self, sample: str, lows: U64, highs: U64) -> I64:
        """On the main thread. Two rows: the ranges of keys that it holds records of, and its bytes of each."""
        job, held = self._job, self.holdings[sample]
        sizes = held.bytes_between(lows, highs)
        if held.run_count > _MOST_RUNS_UNMERGED and sizes.sum() > _MOST_TIMES_READ * held.size:
            held.merge_runs(job.budget.wave_bytes // job.threads.count, job.spill_folder, job.threads.map)
            sizes = held.bytes_between(lows, highs)
        return np.stack([np.flatnonzero(sizes), sizes[sizes > 0]])

    def frames(
        self, sample: str, low: int, high: int, skipped: int, most_bytes: int
    ) -> tuple[list[bytes], bool]:
        return self.holdings[sample].frames(low, high, skipped, most_bytes)

"""Records on their way from aligned chunks to regions, by way of the ranks that own their stripes.

Nothing here outlives the launch. A relaunch sends the saved chunks again.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import accumulate

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.job import Job
from mpiseq.engine.service import Service
from mpiseq.formats.bam.blocks import Labelled, key_range, unpack
from mpiseq.pipelines.reads.shuffle.owner import Owner
from mpiseq.pipelines.reads.shuffle.sender import Sender
from mpiseq.tools.holdings import BLOCK_BYTES
from mpiseq.tools.regions import GenomeBins, Region, region_bytes
from mpiseq.tools.stripes import Stripes

_RECORD_BYTES_PER_INPUT_BYTE = 4
_LEAST_REGIONS_PER_STRIPE = 2


def _record_bytes(input_bytes: float) -> int:
    """A guess. A pipe counts as very large."""
    return int(min(input_bytes * _RECORD_BYTES_PER_INPUT_BYTE, 1 << 50))


def _stripe_count(job: Job, input_bytes: float) -> int:
    """A stripe is to hold a region for each of a rank's threads, and to fill a block of each run."""
    ranks, record_bytes = job.world.size, _record_bytes(input_bytes)
    stripe_bytes = max(_LEAST_REGIONS_PER_STRIPE, job.cores // ranks) * region_bytes(record_bytes)
    wanted = min(1 + record_bytes // stripe_bytes, ranks * max(1, job.budget.run_bytes // BLOCK_BYTES))
    return wanted if wanted < ranks else round(wanted / ranks) * ranks


class Shuffle:
    """Every rank has one for a window of samples. Chunks are sent, all ranks settle, and then regions are fetched."""

    def __init__(self, job: Job, bins: GenomeBins, input_bytes: Mapping[str, float]) -> None:
        self._job = job
        counts = job.world.broadcast(
            lambda: {name: _stripe_count(job, size) for name, size in input_bytes.items()}
        )
        firsts = accumulate(counts.values(), initial=0)  # So that small samples go to different ranks.
        stripes = {name: Stripes(bins, count, job.world.size, next(firsts)) for name, count in counts.items()}
        self.owner = Owner(job, stripes, _record_bytes(sum(input_bytes.values())) // job.world.size)
        self._receiver = Service(job.world, self.owner.receive)
        self._server = Service(job.world, self.owner.frames, threads=job.threads.count)
        self.sender = Sender(job, stripes, self._receiver)

    def close(self) -> int:
        """All ranks call this together. The root learns how many bytes they had to keep in OUT."""
        spilled_bytes = sum(self._job.world.gather(self.owner.shelf.bytes_in_out))
        self._receiver.close()
        self._server.close()
        self._job.threads.run(self.owner.close)
        return spilled_bytes

    def settle(self) -> None:
        """All ranks call this together, once they have sent all."""
        self._job.threads.run(self.sender.finish)
        self._job.world.barrier()
        self.owner.finish()
        self._server.is_urgent = True

    def holders(self, sample: str, regions: Sequence[Region]) -> list[list[int]]:
        """For each of the root's regions, the ranks that hold records of it: the one with most first.

        All ranks call this together.
        """
        world = self._job.world
        keys = world.broadcast(
            lambda: np.array([region.padded_keys for region in regions], np.uint64).reshape(-1, 2)
        )
        shares = world.gather(self.owner.prepare_for(sample, keys[:, 0], keys[:, 1]))
        return world.alone(partial(_by_region, shares, len(regions))) if world.is_root else []

    def fetch(self, sample: str, holders: Sequence[int], low: int, high: int) -> Iterator[Labelled]:
        """In any thread: the records with sort keys from `low` to just below `high`, in sorted batches."""
        most_bytes = self._job.budget.round_bytes // max(1, len(holders))

        def ask(rank: int, skipped: int) -> tuple[int, int, Future[tuple[list[bytes], bool]]]:
            return rank, skipped, self._server.call(rank, sample, low, high, skipped, most_bytes)

        asked = deque(ask(rank, 0) for rank in holders)
        while asked:
            rank, skipped, answer = asked.popleft()
            frames, has_more = answer.result()
            if has_more:
                asked.append(ask(rank, skipped + len(frames)))
            for block in map(unpack, frames):
                yield block.slice(*key_range(block.records.sort_keys(), low, high))


def _by_region(shares: Sequence[I64], count: int) -> list[list[int]]:
    """Each rank's share has two rows: regions, and its bytes of each."""
    regions, sizes = np.concatenate(shares, axis=1)
    ranks = np.repeat(np.arange(len(shares)), [share.shape[1] for share in shares])
    order = np.lexsort((-sizes, regions))
    return [
        some.tolist() for some in np.split(ranks[order], np.searchsorted(regions[order], range(1, count)))
    ][:count]

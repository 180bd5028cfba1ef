"""Adding up the statistics of each sample's pieces. Every rank reads a share of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob
from mpiseq.system import accounts
from mpiseq.tools.qc.statistics import Statistics

STAGE = "statistics"


def add_up(
    job: Job, samples: Sequence[str], pieces: Callable[[str], Sequence[Mapping[str, Any]]]
) -> dict[str, bytes]:
    """All ranks call this together. The root gets each sample's packed sum.

    A sample has none if some of its pieces were made by a release that did not count.
    """

    def counted() -> Iterator[tuple[str, list[Blob]]]:
        for sample in samples:
            blobs = [piece.get("statistics") for piece in pieces(sample)]
            if all(blobs):
                yield sample, list(filter(None, blobs))

    @accounts.charged_to(accounts.PER_RANK)
    def add(share: Sequence[Blob]) -> bytes | None:
        return Statistics.sum(job.store.read_all(share)).to_bytes() if share else None

    def join(shares: Sequence[bytes | None]) -> bytes:
        return Statistics.sum(filter(None, shares)).to_bytes()

    if not samples:
        return {}
    world, sums = job.world, {}
    with job.stage(STAGE, len(samples), "samples") as meter:
        blobs = job.threads.run(lambda: dict(counted())) if world.is_root else {}
        for sample in world.broadcast(lambda: list(blobs)):
            shares = world.gather(job.threads.run(partial(add, world.deal(partial(blobs.pop, sample)))))
            if world.is_root:
                sums[sample] = job.threads.run(partial(join, shares))
                meter.advance(1, 1)
    return sums

"""Finding duplicates across the whole sample. Only signatures travel; no record moves."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8, U64, Bool, equal_runs
from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.exchange import Parcels, exchange, in_rounds
from mpiseq.engine.job import Job
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Key
from mpiseq.pipelines.reads.stages.chunks import ChunkStore, StoredChunk, stored_chunks
from mpiseq.system import accounts
from mpiseq.system.spill import Partitions
from mpiseq.tools import duplicates
from mpiseq.tools.duplicates import SIGNATURE, Counts, Signatures

STAGE = "duplicates"

_TASK = "all"
_JUDGE_BYTES_PER_SIGNATURE = 80


class Verdicts(TypedDict):
    counts: list[list[int]]
    bitmaps: list[Blob]
    """For each chunk, a bit for each template."""


def stored_verdicts(ledger: Ledger, sample: str) -> Verdicts | None:
    return ledger.results(sample, STAGE).get(_TASK)


def is_duplicate(bitmap: bytes, templates: U64) -> Bool:
    bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little")
    return bits.view(np.bool_)[templates]


def mark_duplicates(job: Job, samples: Sequence[str], store: ChunkStore, optical_distance: int) -> None:
    pending = job.world.broadcast(
        lambda: [name for name in samples if not stored_verdicts(job.checkpoint, name)]
    )
    if pending:
        with job.stage(STAGE, len(pending), "templates") as meter:
            for sample in pending:
                _mark_sample(job, sample, store, optical_distance, meter)


def _mark_sample(job: Job, sample: str, store: ChunkStore, optical_distance: int, meter: Meter) -> None:
    world = job.world
    all_chunks = stored_chunks(job.checkpoint, sample) if world.is_root else []
    own_chunks = dict(world.deal(lambda: list(enumerate(all_chunks))))
    examined = world.broadcast(
        lambda: sum((Counts.from_json(chunk["examined"]) for chunk in all_chunks), Counts())
    )
    total = examined.total()

    # Each owner divides its signatures again, so that its threads' judges fit in memory together.
    signatures_each = 2 * total.templates // world.size
    fitting = 1 + signatures_each * _JUDGE_BYTES_PER_SIGNATURE // job.budget.wave_bytes
    partition_count = fitting * job.threads.count

    def load(number: int) -> Signatures:
        stored = store.signatures(own_chunks[number], number)
        return duplicates.with_markers(stored) if total.unpaired_reads else stored

    def to_owners(batch: list[Signatures]) -> Parcels:
        signatures = np.concatenate(batch)
        return _parcels(signatures, duplicates.buckets(signatures, world.size))

    def keep(parcels: list[U8]) -> None:
        signatures = np.concatenate(parcels).view(SIGNATURE)
        # Buckets are ranges of one hash, so these finer ones divide each owner's evenly.
        places = duplicates.buckets(signatures, world.size * partition_count) % partition_count
        for partition, (piece,) in _parcels(signatures, places).items():
            partitions.add(partition, piece)

    def judge(partition: int) -> tuple[U64, Counts]:
        judge = duplicates.Judge(optical_distance)
        early = [judge.add(piece.view(SIGNATURE)) for piece in partitions.drain(partition)]
        late, counts = judge.finish()
        return np.concatenate([*early, late]), counts

    def verdicts() -> Iterator[Parcels]:
        for found, counts in job.threads.map(judge, range(partition_count)):
            decided.append(counts)
            meter.advance(1 / partition_count, total.templates // partition_count)
            yield _parcels(found, (found >> np.uint64(32)).astype(np.int64) % world.size)

    decided: list[Counts] = []
    bitmaps = _Bitmaps(own_chunks)
    with (
        accounts.charged_to(accounts.PER_RANK),
        contextlib.closing(
            Partitions(partition_count, job.budget.wave_bytes, job.spill_folder)
        ) as partitions,
    ):
        batches = in_rounds(
            job.threads.map(load, own_chunks), lambda batch: batch.nbytes, job.budget.round_bytes
        )
        for parcels in exchange(world, map(to_owners, batches), job.budget.round_bytes):
            if parcels:
                job.threads.run(partial(keep, parcels))
        for parcels in exchange(world, verdicts(), job.budget.round_bytes):
            bitmaps.mark(parcel.view(np.uint64) for parcel in parcels)
        blobs = job.threads.run(lambda: job.store.append(sample, "duplicates", *bitmaps.by_chunk()))

    shares = world.gather((blobs, sum(decided, Counts())))
    if world.is_root:
        result = Verdicts(
            counts=sum((counts for _, counts in shares), examined).to_json(),
            bitmaps=[
                shares[number % world.size][0][number // world.size] for number in range(len(all_chunks))
            ],
        )
        job.checkpoint.record(Key(sample, STAGE, _TASK), result)


def _parcels(items: NDArray[Any], destinations: I64) -> Parcels:
    order = np.argsort(destinations, kind="stable")
    items, destinations = items[order], destinations[order]
    return {
        int(destinations[start]): [items[start:stop].view(np.uint8)]
        for start, stop in equal_runs(destinations)
    }


class _Bitmaps:
    """A bit for each template of some chunks."""

    def __init__(self, chunks: dict[int, StoredChunk]) -> None:
        self._numbers = np.array(list(chunks), np.int64)
        self._starts = np.cumsum([0, *(-(-chunk["counts"]["templates"] // 8) for chunk in chunks.values())])
        self._bits = np.zeros(self._starts[-1], np.uint8)

    def mark(self, verdicts: Iterable[U64]) -> None:
        for found in verdicts:
            chunks, templates = np.divmod(found.astype(np.int64), 1 << 32)
            places = self._starts[np.searchsorted(self._numbers, chunks)] + (templates >> 3)
            np.bitwise_or.at(self._bits, places, (1 << (templates & 7)).astype(np.uint8))

    def by_chunk(self) -> list[U8]:
        return np.split(self._bits, self._starts[1:])[:-1]

"""One wave of the sort stage: records go from their chunks to the owners of their regions."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from mpiseq.arrays import U8
from mpiseq.engine.exchange import Parcels, exchange, in_rounds
from mpiseq.engine.job import Job
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob
from mpiseq.errors import InputError
from mpiseq.formats.bam.blocks import Labelled, key_range
from mpiseq.formats.bam.records import DUPLICATE, Records
from mpiseq.pipelines.reads.chunks import ChunkStore, own_chunks
from mpiseq.pipelines.reads.verdicts import DuplicateFlags, stored_flags
from mpiseq.tools.regions import Region
from mpiseq.tools.sorting import Sorter

T = TypeVar("T")


class OpenSource(NamedTuple):
    """With its small parts, which would otherwise cost each wave two more openings of a file."""

    number: int
    placed: Blob
    block_table: bytes
    duplicates: DuplicateFlags | None


def open_sources(job: Job, results: Results) -> list[OpenSource]:
    """This rank's share of a sample's chunks."""
    share, stored = own_chunks(job.world, results), job.world.broadcast(lambda: stored_flags(results))
    flags = job.threads.run(partial(stored.load, job.store)) if stored else None
    chunks = job.threads.run(lambda: list(share))
    tables = job.threads.run(lambda: job.store.read_all([chunk["block_table"] for chunk in chunks]))
    return [
        OpenSource(number, chunk["placed"], table, flags)
        for number, chunk, table in zip(share.numbers, chunks, tables, strict=True)
    ]


def run_wave(
    job: Job,
    shares: Sequence[Sequence[Region]],
    sources: Sequence[OpenSource],
    store: ChunkStore,
    save: Callable[[Region, Iterable[Records]], T],
) -> list[T | InputError]:
    """Rank `r` receives, sorts and stores the neighbouring regions `shares[r]`."""
    key_ranges = [(share[0].padded_keys[0], share[-1].padded_keys[1]) for share in shares]

    def load(source: OpenSource) -> Labelled:
        """The chunk's part of the wave, labelled in the order that settles ties: by chunk, then within it."""
        batch = store.placed_between(source.placed, source.block_table, key_ranges[0][0], key_ranges[-1][1])
        if source.duplicates and len(batch):
            flags = batch.records.flags()
            flags[source.duplicates.is_duplicate(source.number, batch.labels)] |= DUPLICATE
            batch.records.set_flags(flags)
        return Labelled(
            batch.records, np.arange(len(batch), dtype=np.uint64) + np.uint64(source.number << 32)
        )

    def to_owners(batches: list[Labelled]) -> Parcels:
        batch = batches[0] if len(batches) == 1 else Labelled.concatenate(batches)
        keys = batch.records.sort_keys()
        if len(batches) > 1:
            order = np.argsort(keys, kind="stable")
            batch, keys = batch.take(order), keys[order]
        slices = (batch.slice(*key_range(keys, low, high)) for low, high in key_ranges)
        return {rank: part.parts() for rank, part in enumerate(slices) if len(part)}

    def receive(parcels: list[U8]) -> None:
        for parcel in parcels:
            sorter.add(Labelled.from_bytes(parcel))

    def finish(region: Region) -> T | InputError:
        try:
            return save(region, (batch.records for batch in sorter.between(*region.padded_keys)))
        except InputError as error:
            return error

    round_bytes = job.budget.round_bytes
    rounds = in_rounds(
        job.threads.map(load, sources), lambda batch: len(batch.records.data), round_bytes // 2
    )
    outgoing = job.threads.map(to_owners, rounds)
    with contextlib.closing(Sorter(job.budget.wave_bytes, job.spill_folder)) as sorter:
        for parcels in exchange(job.world, outgoing, round_bytes):
            job.threads.run(partial(receive, parcels))
        job.threads.run(sorter.finish)
        return list(job.threads.map(finish, shares[job.world.rank] if job.world.rank < len(shares) else []))

"""Sending records to the owners of their regions, in waves, and sorting them there."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.engine.exchange import Parcels, exchange, in_rounds
from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob, writer_rank
from mpiseq.engine.tasks import Key
from mpiseq.engine.waves import plan_waves
from mpiseq.errors import InputError
from mpiseq.formats.bam.blocks import Labelled, key_range
from mpiseq.formats.bam.records import DUPLICATE, Records
from mpiseq.formats.intervals import Intervals
from mpiseq.pipelines.reads.stages.chunks import ChunkStore, stored_chunks
from mpiseq.pipelines.reads.stages.duplicates import is_duplicate, stored_verdicts
from mpiseq.pipelines.reads.stages.prepare import SortedRegion
from mpiseq.system import accounts
from mpiseq.tools.regions import Region, plan_regions
from mpiseq.tools.sorting import Sorter

STAGE = "sort"


class _Source(NamedTuple):
    """As little of a chunk as a wave needs, since the root has to send one for every chunk."""

    number: int
    placed: Blob
    block_table: Blob
    duplicates: Blob | None


class _OpenSource(NamedTuple):
    """With its small parts, which would otherwise cost each wave two more openings of a file."""

    number: int
    placed: Blob
    block_table: bytes
    duplicates: bytes


def cut_regions(
    job: Job,
    sample: str,
    store: ChunkStore,
    padding_for: Callable[[int], int],
    region_size: int | None,
    called: Intervals | None,
) -> list[Region]:
    """Every rank gets the same regions, from the sum of all chunks' bins."""
    world = job.world
    chunks = stored_chunks(job.checkpoint, sample) if world.is_root else []
    padding = world.broadcast(lambda: padding_for(max(chunk["longest_span"] for chunk in chunks)))
    own = world.deal(lambda: [chunk["bins"] for chunk in chunks])

    def add_up(first: int) -> I64:
        total = np.zeros(store.bins.count, np.int64)
        for bins, sizes in map(store.bin_bytes, own[first :: job.threads.count]):
            total[bins] += sizes
        return total

    bin_bytes = reduce(np.add, job.threads.map(add_up, range(job.threads.count)))
    called_bins = None if called is None else called.overlapping(store.bins.spans())
    return plan_regions(store.bins, world.sum(bin_bytes), padding, region_size, called_bins)


def shuffle_and_sort(
    job: Job,
    regions: Mapping[str, Sequence[Region]],
    store: ChunkStore,
    is_needed: Callable[[str, Region], bool],
    save: Callable[[str, Region, Iterable[Records], str], SortedRegion],
) -> None:
    """Give `save` each sample's regions, sorted and with duplicates flagged, and the name of their wave.

    The root asks `is_needed` about each region that is not stored.
    """
    world = job.world

    def plan(sample: str) -> list[list[range]]:
        done = job.checkpoint.results(sample, STAGE)
        pending = [
            number
            for number, region in enumerate(regions[sample])
            if region.name not in done and is_needed(sample, region)
        ]
        return plan_waves(
            [region.size for region in regions[sample]], pending, world.size, job.budget.wave_bytes
        )

    plans = world.broadcast(lambda: {sample: waves for sample in regions if (waves := plan(sample))})
    if not plans:
        return
    total = sum(
        regions[sample][number].size
        for sample, waves in plans.items()
        for wave in waves
        for run in wave
        for number in run
    )
    with job.stage(STAGE, total, "records") as meter:
        for sample, waves in plans.items():
            (own,) = world.deal(partial(_sources_by_rank, job, sample))
            sources = _open(job, own)
            for number, wave in enumerate(waves):
                shares = [regions[sample][run.start : run.stop] for run in wave]
                name = f"{job.launch}.{number}"
                results = _run_wave(job, shares, sources, store, partial(save, sample), name)
                for share, sorted_regions in zip(shares, world.gather(results), strict=False):
                    for region, result in zip(share, sorted_regions, strict=True):
                        if isinstance(result, InputError):
                            job.fail(sample, result)
                        else:
                            job.checkpoint.record(Key(sample, STAGE, region.name), result)
                            meter.advance(region.size, result["records"])


def _sources_by_rank(job: Job, sample: str) -> list[list[_Source]]:
    """Equal shares, mostly of the chunks that a rank's node wrote and may still have in its cache."""
    verdicts = stored_verdicts(job.checkpoint, sample)
    sources = [
        _Source(
            number, chunk["placed"], chunk["block_table"], verdicts["bitmaps"][number] if verdicts else None
        )
        for number, chunk in enumerate(stored_chunks(job.checkpoint, sample))
    ]
    sources.sort(key=lambda source: writer_rank(source.placed))
    edges = [len(sources) * rank // job.world.size for rank in range(job.world.size + 1)]
    return [sources[start:stop] for start, stop in pairwise(edges)]


@accounts.charged_to(accounts.PER_RANK)
def _open(job: Job, sources: Sequence[_Source]) -> list[_OpenSource]:
    tables = [source.block_table for source in sources]
    bitmaps = [source.duplicates for source in sources if source.duplicates]
    parts = zip_longest(*job.threads.map(job.store.read_all, [tables, bitmaps]), fillvalue=b"")
    return [
        _OpenSource(source.number, source.placed, *own) for source, own in zip(sources, parts, strict=True)
    ]


@accounts.charged_to(accounts.PER_RANK)
def _run_wave(
    job: Job,
    shares: Sequence[Sequence[Region]],
    sources: Sequence[_OpenSource],
    store: ChunkStore,
    save: Callable[[Region, Iterable[Records], str], SortedRegion],
    wave: str,
) -> list[SortedRegion | InputError]:
    """Rank `r` receives, sorts and stores the neighbouring regions `shares[r]`."""
    key_ranges = [(share[0].padded_keys[0], share[-1].padded_keys[1]) for share in shares]

    def load(source: _OpenSource) -> Labelled:
        """The chunk's part of the wave, labelled in the order that settles ties: by chunk, then within it."""
        batch = store.placed_between(source.placed, source.block_table, key_ranges[0][0], key_ranges[-1][1])
        if source.duplicates and len(batch):
            flags = batch.records.flags()
            flags[is_duplicate(source.duplicates, batch.labels)] |= DUPLICATE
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

    def finish(region: Region) -> SortedRegion | InputError:
        try:
            return save(region, (batch.records for batch in sorter.between(*region.padded_keys)), wave)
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

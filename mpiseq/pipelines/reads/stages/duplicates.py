"""Finding duplicates across the whole sample. Only signatures travel; no record moves."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8, U64, Bool, equal_runs
from mpiseq.engine.exchange import Parcels, exchange, in_rounds
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import CollectiveStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Outcome
from mpiseq.options import Options, option, values
from mpiseq.pipelines.reads.chunks import STAGE, StoredChunk, stored_chunks
from mpiseq.pipelines.reads.shared import PREPARING, ReadsPipeline
from mpiseq.system.spill import Partitions
from mpiseq.tools import duplicates
from mpiseq.tools.duplicates import SIGNATURE, Counts, Signatures, format_metrics

_TASK = "all"
_JUDGE_BYTES_PER_SIGNATURE = 80


class Verdicts(TypedDict):
    counts: list[list[int]]
    bitmaps: list[Blob]
    """For each chunk, a bit for each template."""


def stored_verdicts(results: Results) -> Verdicts | None:
    return results[MarkDuplicates.name].get(_TASK)


def is_duplicate(bitmap: bytes, templates: U64) -> Bool:
    bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little")
    return bits.view(np.bool_)[templates]


@dataclass(frozen=True)
class DuplicateOptions(Options):
    heading = PREPARING
    mark_duplicates: bool = option("--no-markdup", default=True, help="mark no duplicates, as for amplicons")
    optical_distance: int = option(
        "--optical-distance PIXELS",
        default=100,
        type=values.at_least(0),
        help="for counting optical duplicates (default: %(default)s)",
    )


class MarkDuplicates(CollectiveStage[ReadsPipeline]):
    name, suffixes = "duplicates", [".markdup.txt"]
    options: DuplicateOptions

    def run(self, groups: Mapping[str, Results]) -> Iterator[Outcome]:
        pending = self.job.world.broadcast(
            lambda: [name for name in groups if not stored_verdicts(groups[name])]
        )
        if pending and self.options.mark_duplicates:
            with self.job.metered(self.name, len(pending), "templates") as meter:
                for sample in pending:
                    yield from self._mark(sample, groups[sample], meter)

    def describe(self, outputs: Outputs, results: Results) -> None:
        if verdicts := stored_verdicts(results):
            sample, counts = self.pipeline.samples[outputs.group], Counts.from_json(verdicts["counts"])
            outputs.whole[f"{sample.name}.markdup.txt"] = format_metrics(
                sample.name, sample.libraries, counts
            ).encode()
            total = counts.total()
            outputs.summary["duplicates"] = {
                "reads": total.duplicate_reads,
                "fraction": total.duplicate_fraction,
                "optical_pairs": total.optical_duplicates
                if total.unlocated_templates < total.templates
                else None,
            }

    def _mark(self, sample: str, results: Results, meter: Meter) -> Iterator[Outcome]:
        job, world, store = self.job, self.job.world, self.pipeline.chunks
        own_chunks = dict(world.deal(lambda: list(enumerate(stored_chunks(results)))))
        examined = world.broadcast(
            lambda: sum((Counts.from_json(chunk["examined"]) for chunk in results[STAGE].values()), Counts())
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
            judge = duplicates.Judge(self.options.optical_distance)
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
        with contextlib.closing(
            Partitions(partition_count, job.budget.wave_bytes, job.spill_folder)
        ) as partitions:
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
            counts = sum((counts for _, counts in shares), examined)
            in_order = [
                shares[number % world.size][0][number // world.size] for number in range(len(results[STAGE]))
            ]
            yield Outcome(self.key(sample, _TASK), Verdicts(counts=counts.to_json(), bitmaps=in_order))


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

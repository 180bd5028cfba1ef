"""Finding duplicates across the whole sample. Only signatures travel; no record moves."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8, U64, equal_runs
from mpiseq.engine.exchange import Parcels, exchange, in_rounds
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import CollectiveStage, Results
from mpiseq.engine.tasks import Outcome
from mpiseq.options import Options, option, values
from mpiseq.pipelines.reads.chunks import own_chunks
from mpiseq.pipelines.reads.shared import PREPARING, ReadsPipeline
from mpiseq.pipelines.reads.verdicts import STAGE, TASK, Verdicts, bitmap_edges, stored_verdicts
from mpiseq.system.spill import Partitions
from mpiseq.tools import duplicates
from mpiseq.tools.duplicates import SIGNATURE, Counts, Signatures, format_metrics

_JUDGE_BYTES_PER_SIGNATURE = 80
_MOST_BITMAPS = 32
"""Every rank reads them all."""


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
    name, suffixes = STAGE, [".markdup.txt"]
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
        share = own_chunks(world, results)
        own = dict(zip(share.numbers, share, strict=True))
        counted = world.gather(sum((Counts.from_json(chunk["examined"]) for chunk in own.values()), Counts()))
        examined, edges = world.broadcast(lambda: (sum(counted, Counts()), bitmap_edges(results)))
        bytes_each = 1 + int(edges[-1]) // min(world.size, _MOST_BITMAPS)
        total = examined.total()

        # Each owner divides its signatures again, so that its threads' judges fit in memory together.
        signatures_each = 2 * total.templates // world.size
        fitting = 1 + signatures_each * _JUDGE_BYTES_PER_SIGNATURE // job.budget.wave_bytes
        partition_count = fitting * job.threads.count

        def load(number: int) -> Signatures:
            stored = store.signatures(own[number], number)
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
                chunks, templates = np.divmod(found.astype(np.int64), 1 << 32)
                owners, bits = np.divmod(8 * edges[chunks] + templates, 8 * bytes_each)
                yield _parcels(bits, owners)

        decided: list[Counts] = []
        bitmap = np.zeros(np.clip(edges[-1] - world.rank * bytes_each, 0, bytes_each), np.uint8)
        with contextlib.closing(
            Partitions(partition_count, job.budget.wave_bytes, job.spill_folder)
        ) as partitions:
            batches = in_rounds(
                job.threads.map(load, own), lambda batch: batch.nbytes, job.budget.round_bytes
            )
            for parcels in exchange(world, map(to_owners, batches), job.budget.round_bytes):
                if parcels:
                    job.threads.run(partial(keep, parcels))
            for parcels in exchange(world, verdicts(), job.budget.round_bytes):
                for bits in (parcel.view(np.int64) for parcel in parcels):
                    np.bitwise_or.at(bitmap, bits >> 3, (1 << (bits & 7)).astype(np.uint8))
            blobs = job.threads.run(lambda: job.store.append(sample, STAGE, bitmap)) if len(bitmap) else []

        shares = world.gather((blobs, sum(decided, Counts())))
        if world.is_root:
            counts = sum((counts for _, counts in shares), examined)
            in_order = [blob for blobs, _ in shares for blob in blobs]
            yield Outcome(self.key(sample, TASK), Verdicts(counts=counts.to_json(), bitmaps=in_order))


def _parcels(items: NDArray[Any], destinations: I64) -> Parcels:
    order = np.argsort(destinations, kind="stable")
    items, destinations = items[order], destinations[order]
    return {
        int(destinations[start]): [items[start:stop].view(np.uint8)]
        for start, stop in equal_runs(destinations)
    }

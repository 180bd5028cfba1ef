"""Cutting each sample into regions, and sorting them in waves. Their owners run the record steps, and store them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.stage import CollectiveStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Outcome
from mpiseq.engine.waves import plan_waves
from mpiseq.errors import InputError
from mpiseq.formats.bam.blocks import Labelled, write_blocks
from mpiseq.formats.bam.records import Records
from mpiseq.options import Options, Settings, option, values
from mpiseq.pipelines.reads import chunks, pieces
from mpiseq.pipelines.reads.shared import PREPARING, ReadsPipeline
from mpiseq.pipelines.reads.stages import shuffle
from mpiseq.pipelines.reads.steps import RecordStep, RegionStep, Visit
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.regions import Padding, Region, plan_regions

_BLOCK_BYTES = 1 << 20
_NO_LABELS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class SortOptions(Options):
    heading = PREPARING
    region_size: int | None = option(
        "--region-size BP", type=values.bases, help="bases per region (default: balanced by reads)"
    )


class Sort(CollectiveStage[ReadsPipeline]):
    name = "sort"
    options: SortOptions

    def facts(self, group: str) -> Settings:
        """The regions and their padding follow from these too."""
        chosen, scope = self.pipeline.chosen, self.pipeline.scope
        return {
            "--caller": chosen[CallerOptions].name if CallerOptions in chosen else None,
            "--gvcf": chosen[CallerOptions].gvcf,
            "the digest of --targets, --target-padding and --exclude": [
                None if intervals is None else intervals.digest for intervals in (scope.targets, scope.called)
            ],
        }

    def revisions(self) -> Settings:
        """A later stage's step may have come to need more padding."""
        steps = (part for part in self.pipeline.parts if isinstance(part, RegionStep))
        return {**super().revisions(), **{name: n for step in steps for name, n in step.revisions().items()}}

    def run(self, groups: Mapping[str, Results]) -> Iterator[Outcome]:
        job = self.job
        self.pipeline.regions = {sample: self._cut_regions(results) for sample, results in groups.items()}
        plans = job.world.broadcast(lambda: {g: waves for g in groups if (waves := self._plan(g, groups[g]))})
        if not plans:
            return
        sizes = (
            region.size for waves in plans.values() for wave in waves for share in wave for region in share
        )
        with job.metered(self.name, sum(sizes), "records") as meter:
            for sample, waves in plans.items():
                sources = shuffle.open_sources(job, groups[sample])
                for number, shares in enumerate(waves):
                    save = partial(self._save, sample, f"{job.launch}.{number}")
                    own = shuffle.run_wave(job, shares, sources, self.pipeline.chunks, save)
                    for share, saved in zip(shares, job.world.gather(own), strict=False):
                        for region, result in zip(share, saved, strict=True):
                            if isinstance(result, InputError):
                                yield Outcome(self.key(sample, region.name), error=result)
                            else:
                                yield Outcome(self.key(sample, region.name), result)
                                meter.advance(region.size, result["records"])

    def _cut_regions(self, results: Results) -> list[Region]:
        """On the root, from what all ranks add up."""
        pipeline, world, stored = self.pipeline, self.job.world, chunks.stored_chunks(results)
        bins, called = pipeline.chunks.bins, pipeline.scope.called
        own = [(chunk["bins"], chunk.get("long_reads")) for chunk in world.deal(lambda: stored)]
        bin_bytes = world.reduce(self._over_bins([blob for blob, _ in own], np.add), "SUM")
        long_ends = None
        if world.broadcast(lambda: stored.has_long_reads):
            long_ends = world.reduce(self._over_bins([blob for _, blob in own if blob], np.maximum), "MAX")

        def plan() -> list[Region]:
            padding = Padding.of(self._padding, stored.longest_span, long_ends)
            called_bins = None if called is None else called.overlapping(bins.spans())
            return plan_regions(bins, bin_bytes, padding, self.options.region_size, called_bins)

        return world.alone(plan) if world.is_root else []

    def _over_bins(self, blobs: list[Blob], operation: np.ufunc) -> I64:
        store, threads = self.pipeline.chunks, self.job.threads

        def combine(first: int) -> I64:
            total = np.zeros(store.bins.count, np.int64)
            for bins, figures in map(store.by_bin, blobs[first :: threads.count]):
                total[bins] = operation(total[bins], figures)
            return total

        return reduce(operation, threads.map(combine, range(threads.count)))

    def _padding(self, longest_span: int) -> int:
        """That of this stage's steps and of later ones, end to end."""
        padding = 0
        for step in self.pipeline.parts:
            if isinstance(step, RegionStep) and step.is_used:
                padding += step.padding(longest_span)
                longest_span = step.longest_span_after(longest_span)
        return padding

    def _plan(self, sample: str, results: Results) -> list[list[list[Region]]]:
        """For each wave, each rank's regions."""
        regions, job = self.pipeline.regions[sample], self.job
        needs_all = any(step.needs_every_region(results) for step in self.steps_of(RecordStep))
        done = {*results[self.name], *(() if needs_all else results[pieces.STAGE])}
        pending = [number for number, region in enumerate(regions) if region.name not in done]
        waves = plan_waves(
            [region.size for region in regions], pending, job.world.size, job.budget.wave_bytes
        )
        return [[regions[run.start : run.stop] for run in wave] for wave in waves]

    def _save(self, sample: str, wave: str, region: Region, batches: Iterable[Records]) -> dict[str, Any]:
        """The result has its `blocks`, padding included, the number of `records` that it owns, and the steps' notes."""
        visit = Visit(self.pipeline.samples[sample], region, notes={"records": 0, "wave": wave})
        for step in self.steps_of(RecordStep):
            batches = step.apply(visit, batches)

        def counted() -> Iterator[Labelled]:
            for records in batches:
                visit.notes["records"] += len(region.owned(records))
                yield Labelled(records, _NO_LABELS)

        with self.job.store.create(sample, f"region-{region.name.replace(':', '_')}") as writer:
            write_blocks(counted(), writer.write, _BLOCK_BYTES)
            result = {"blocks": writer.end_blob()}
            return result | {
                name: writer.end_blob(note) if isinstance(note, bytes) else note
                for name, note in visit.notes.items()
            }

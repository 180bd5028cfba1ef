"""Giving any thread a region's sorted records, and making a pass over those that a survey needs."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mpiseq.engine.attempts import untimed, untimed_items
from mpiseq.engine.stage import PreparedStage, Results
from mpiseq.engine.tasks import Outcome, Task, heavy_ones_early
from mpiseq.formats.bam.blocks import Labelled
from mpiseq.formats.bam.records import DUPLICATE, Records
from mpiseq.options import Options, Settings, option, values
from mpiseq.pipelines.reads import pieces
from mpiseq.pipelines.reads.chunks import ChunkIds, Numbering, stored_chunks
from mpiseq.pipelines.reads.cutting import cut_regions
from mpiseq.pipelines.reads.replay import replay
from mpiseq.pipelines.reads.shared import PREPARING, ReadsPipeline
from mpiseq.pipelines.reads.steps import RecordStep, RegionStep, RegionSurvey, Visit
from mpiseq.pipelines.reads.verdicts import DuplicateFlags, stored_flags
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.regions import Region
from mpiseq.tools.sorting import Sorter


@dataclass(frozen=True)
class SortOptions(Options):
    heading = PREPARING
    region_size: int | None = option(
        "--region-size BP", type=values.bases, help="bases per region (default: balanced by reads)"
    )


class HeldRegion(NamedTuple):
    sample: str
    region: Region
    holders: Sequence[int]
    """The ranks that have records of it, the one with most first."""

    @property
    def near(self) -> int | None:
        return self.holders[0] if self.holders else None


class _Marker(NamedTuple):
    flags: DuplicateFlags
    ids: ChunkIds
    numbering: Numbering

    def mark(self, batch: Labelled) -> None:
        chunks, templates = np.divmod(batch.labels, np.uint64(1 << 32))
        flags = batch.records.flags()
        flags[self.flags.is_duplicate(self.numbering(*self.ids.lanes_and_ordinals(chunks)), templates)] |= (
            DUPLICATE
        )
        batch.records.set_flags(flags)


class Sort(PreparedStage[ReadsPipeline]):
    """A sorted region is not kept, since sorting it again costs less than compressing it."""

    name, unit = "sort", "records"
    runs_tools = False
    options: SortOptions

    def __init__(self, pipeline: ReadsPipeline) -> None:
        super().__init__(pipeline)
        self.held: dict[str, dict[str, HeldRegion]] = {}
        """On the root: each sample's regions that have yet to be surveyed or called, by name."""
        self._markers: dict[str, _Marker | None] = {}

    @property
    def shown_as(self) -> str:
        return "count"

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

    def prepare(self, groups: Mapping[str, Results]) -> None:
        job, pipeline = self.job, self.pipeline
        pipeline.regions = {
            sample: cut_regions(pipeline, results, self.options.region_size)
            for sample, results in groups.items()
        }
        wanted = {sample: self._unfinished(sample, results) for sample, results in groups.items()}
        for sample, results in groups.items():
            replay(pipeline, sample, results, wanted[sample])
        self.held, self._markers = {}, {}
        with job.metered(
            self.name, sum(r.size for regions in wanted.values() for r in regions), self.unit
        ) as meter:
            pipeline.shuffle.settle()
            for sample, regions in wanted.items():
                holders = zip(regions, pipeline.shuffle.holders(sample, regions), strict=True)
                self.held[sample] = {
                    region.name: HeldRegion(sample, region, ranks) for region, ranks in holders
                }
                self._markers[sample] = self._load_marker(sample, groups[sample])
                meter.advance(
                    sum(region.size for region in regions), stored_chunks(groups[sample]).counts["records"]
                )

    def _unfinished(self, sample: str, results: Results) -> list[Region]:
        return [
            region
            for region in self.pipeline.regions[sample]
            if region.name not in results[pieces.STAGE]
            or (self._surveyed_part(region, results) and region.name not in results[self.name])
        ]

    def _surveyed_part(self, region: Region, results: Results) -> Region | None:
        """The region with only those keys that some survey needs."""
        needs = [keys for step in self.steps_of(RegionSurvey) if (keys := step.needed_keys(region, results))]
        if not needs:
            return None
        lows, highs = zip(*needs, strict=True)
        return replace(region, padded_keys=(min(lows), max(highs)))

    def _load_marker(self, sample: str, results: Results) -> _Marker | None:
        job = self.job
        stored, numbering = job.world.broadcast(
            lambda: (stored_flags(results), stored_chunks(results).numbering())
        )
        if stored is None:
            return None
        flags = job.threads.run(partial(stored.load, job.store))
        return _Marker(flags, ChunkIds(self.pipeline.samples[sample]), numbering)

    @contextlib.contextmanager
    def sorted_records(self, held: HeldRegion, visit: Visit) -> Iterator[Callable[[], Iterator[Records]]]:
        """In any thread. Each call makes a pass over the region and its padding, after this stage's steps."""
        job, keys, marker = self.job, held.region.padded_keys, self._markers[held.sample]

        def marked() -> Iterator[Records]:
            for batch in sorter.between(*keys):
                if marker:
                    marker.mark(batch)
                yield batch.records

        def one_pass() -> Iterator[Records]:
            batches: Iterable[Records] = marked()
            for step in self.steps_of(RecordStep):
                batches = step.apply(visit, batches)
            return untimed_items(filter(len, batches))

        with contextlib.closing(
            Sorter(job.budget.wave_bytes // job.threads.count, job.spill_folder)
        ) as sorter:
            with untimed():
                for batch in self.pipeline.shuffle.fetch(held.sample, held.holders, *keys):
                    sorter.add(batch)
                sorter.finish()
            yield one_pass

    def plan(self, group: str, results: Results) -> list[Task]:
        tasks = [
            Task(self.key(group, part.name), held._replace(region=part), part.size + 1, held.near)
            for held in self.held[group].values()
            if (part := self._surveyed_part(held.region, results))
        ]
        return heavy_ones_early(tasks, self.job.cores)

    def run(self, held: HeldRegion) -> dict[str, Any]:
        """The result has the number of `records` that it saw of the region's own, and the steps' notes."""
        visit = Visit(self.pipeline.samples[held.sample], held.region)
        with self.sorted_records(held, visit) as one_pass:
            batches: Iterable[Records] = one_pass()
            for survey in self.steps_of(RegionSurvey):
                batches = survey.look_at(visit, batches)
            count = sum(len(held.region.owned(records)) for records in batches)
        with self.job.store.open_log(held.sample, "surveys") as log:
            notes = visit.notes.items()
            return {"records": count} | {
                name: log.end_blob(note) if isinstance(note, bytes) else note for name, note in notes
            }

    def count(self, outcome: Outcome) -> int:
        return int(outcome.result["records"])

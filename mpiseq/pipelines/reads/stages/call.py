"""Turning each sorted region into its pieces of the outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import QueuedStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.formats.bam.records import Records
from mpiseq.options import Settings
from mpiseq.pipelines.reads import pieces, sizes
from mpiseq.pipelines.reads.chunks import read_stored_blocks
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.stages.sort import Sort
from mpiseq.pipelines.reads.steps import RecordStep, RegionStep, RegionTool, Visit
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.qc.reads import count_reads
from mpiseq.tools.regions import UNCALLED_COST, Region


class _Source(NamedTuple):
    sample: str
    region: Region | None
    blobs: Sequence[Blob]
    inputs: Mapping[str, Any]
    notes: Mapping[str, Any]
    """Those of the sort stage that outlive its file."""


class Call(QueuedStage[ReadsPipeline]):
    name, unit, uses_up = pieces.STAGE, "records", Sort.name

    @property
    def shown_as(self) -> str:
        return self.name if CallerOptions in self.pipeline.chosen else "compress"

    def facts(self, group: str) -> Settings:
        ploidies = self.pipeline.scope.ploidy_by_sex[self.pipeline.samples[group].sex]
        return {"the digest of --ploidy, --ploidy-map and sex": ploidies.digest}

    def new_facts(self, group: str) -> Settings:
        ploidies = self.pipeline.scope.ploidy_by_sex[self.pipeline.samples[group].sex]
        return {"the sex XY on T2T-CHM13": ploidies.is_male_on_t2t}

    def plan(self, group: str, results: Results) -> list[Task]:
        """The heaviest first, so that light ones even out the end."""
        inputs = {step.name: step.inputs(results) for step in self.steps_of(RegionStep)}
        tasks = [
            Task(self.key(group, name), _Source(group, None, blobs, inputs, {}), size * UNCALLED_COST)
            for name, blobs, size in pieces.unplaced_runs(results)
        ]
        for region in self.pipeline.regions[group]:
            if region.name not in results[self.name]:
                stored = results[Sort.name][region.name]
                notes = {name: note for name, note in stored.items() if isinstance(note, int | str)}
                source = _Source(group, region, [stored["blocks"]], inputs, notes)
                tasks.append(Task(self.key(group, region.name), source, region.cost + 1))
        return sorted(tasks, key=lambda task: -task.weight)

    def run(self, source: _Source) -> dict[str, Any]:
        job, region = self.job, source.region
        visit = Visit(self.pipeline.samples[source.sample], region, source.inputs, dict(source.notes))
        first, *others = self.steps_of(RegionTool)
        # The first tool goes over the records once, and that pass counts them. The others may go over them often.
        first_pass = self._read(visit, source.blobs, is_counted=True)
        later_passes: Callable[[], Iterator[Records]] = partial(self._read, visit, source.blobs)
        if others and region and region.size * job.threads.count <= job.budget.wave_bytes:
            held = list(first_pass)
            first_pass, later_passes = iter(held), partial(iter, held)
        with job.store.open_log(source.sample, "pieces") as writer:
            first.run(visit, lambda: first_pass, writer)
            for tool in others:
                tool.run(visit, later_passes, writer)
            return {**visit.notes, "statistics": writer.end_blob(visit.statistics.to_bytes())}

    def _read(self, visit: Visit, blobs: Iterable[Blob], is_counted: bool = False) -> Iterator[Records]:
        steps = self.steps_of(RecordStep)
        for block in (block for blob in blobs for block in read_stored_blocks(self.job.store, blob)):
            records = block.records
            for step in steps:
                (records,) = step.apply(visit, [records])
            if is_counted:
                before = visit.owned(block.records)
                count_reads(
                    visit.statistics, self.pipeline.axis, before, visit.owned(records) if steps else before
                )
            yield records

    def count(self, outcome: Outcome) -> int:
        return int(outcome.result["records"]["count"])

    def free(self, source: _Source) -> None:
        if source.region:
            self.job.store.remove(source.blobs[0])

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterable[Outcome]:
        sizes.note_calling(self.job, group, self.pipeline.regions[group], results)
        return ()

    def describe(self, outputs: Outputs, results: Results) -> None:
        regions = self.pipeline.regions[outputs.group]
        waves = {results[self.name][region.name]["wave"] for region in regions}
        outputs.summary["counts"]["realigned"] = sum(
            results[self.name][r.name].get("realigned", 0) for r in regions
        )
        outputs.summary.update(regions=len(regions), waves=len(waves))

"""Turning each sorted region into its pieces of the outputs, which are written in place."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from mpiseq.engine.in_place import Drafts, WritingInPlace
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Key, Outcome, Task, heavy_ones_early
from mpiseq.formats.bam.records import UNPLACED_KEY, Records
from mpiseq.options import Settings
from mpiseq.pipelines.reads import pieces, scope, sizes
from mpiseq.pipelines.reads.chunks import read_stored_blocks
from mpiseq.pipelines.reads.shared import ReadsPipeline, RegionPipeline
from mpiseq.pipelines.reads.stages.regions import HeldRegion, Pass, source_of
from mpiseq.pipelines.reads.steps import RecordStep, RegionStep, RegionTool, Visit
from mpiseq.system import heap
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.qc.reads import count_reads
from mpiseq.tools.regions import UNCALLED_COST, Region


class PieceSource(NamedTuple):
    key: Key
    inputs: Mapping[str, Any]
    held: HeldRegion | None = None
    unplaced: Sequence[Blob] = ()
    needed_from: int = UNPLACED_KEY
    """The lowest sort key that any later region needs."""


class MakePieces(WritingInPlace[RegionPipeline]):
    name = pieces.STAGE

    @property
    def shown_as(self) -> str:
        return self.name if CallerOptions in self.pipeline.chosen else "compress"

    def facts(self, group: str) -> Settings:
        ploidies = self.pipeline.scope.ploidy_by_sex[self.pipeline.samples[group].sex]
        return {scope.PLOIDIES: ploidies.digest}

    def new_facts(self, group: str) -> Settings:
        ploidies = self.pipeline.scope.ploidy_by_sex[self.pipeline.samples[group].sex]
        return {scope.MALE_ON_T2T: ploidies.is_male_on_t2t}

    def plan(self, group: str, results: Results) -> list[Task]:
        """In the order of the files, so that a piece seldom waits long for its offset."""
        inputs = {step.name: step.inputs(group, results) for step in self.steps_of(RegionStep)}
        pending = [
            held
            for name, held in source_of(self.pipeline).held[group].items()
            if name not in results[self.name]
        ]
        lows = accumulate(
            (held.region.padded_keys[0] for held in reversed(pending)), min, initial=UNPLACED_KEY
        )
        tasks = []
        for held, needed_from in zip(pending, reversed(list(lows)[:-1]), strict=True):
            source = PieceSource(self.key(group, held.region.name), inputs, held, needed_from=needed_from)
            tasks.append(Task(source.key, source, held.region.cost + 1, held.near))
        names = [region.name for region in self.pipeline.regions[group]]
        for name, blobs, size in self.unplaced_runs(results):
            source = PieceSource(self.key(group, name), inputs, unplaced=blobs)
            tasks.append(Task(source.key, source, size * UNCALLED_COST))
            names.append(name)
        header_sizes = {
            tool.output: tool.header_size(group) for tool in self.steps_of(RegionTool) if tool.output
        }
        self.lay_out(group, header_sizes, names, results)
        return heavy_ones_early(tasks, self.job.cores)

    def unplaced_runs(self, results: Results) -> Iterable[tuple[str, Sequence[Blob], int]]:
        return ()

    def run(self, source: PieceSource) -> dict[str, Any] | Future[dict[str, Any]]:
        outputs = [tool.output for tool in self.steps_of(RegionTool) if tool.output]
        make, on_turn = partial(self._make_pieces, source), partial(self.free_before, source)
        return self.in_place.run(source.key, outputs, make, on_turn)

    def free_before(self, source: PieceSource) -> None:
        """Called once all earlier tasks have run."""

    def _make_pieces(self, source: PieceSource, drafts: Drafts) -> dict[str, Any]:
        region = source.held.region if source.held else None
        visit = Visit(self.pipeline.samples[source.key.group], region, source.inputs)
        self.run_tools(source, visit, drafts)
        return {**visit.notes, "statistics": drafts.log.end_blob(visit.statistics.to_bytes())}

    @abstractmethod
    def run_tools(self, source: PieceSource, visit: Visit, drafts: Drafts) -> None: ...

    def run_tool(self, tool: RegionTool, visit: Visit, batches: Pass, drafts: Drafts) -> None:
        tool.run(visit, batches, drafts.of[tool.output] if tool.output else drafts.log, drafts.log)

    def is_large(self, region: Region) -> bool:
        """Too large to keep in memory between passes."""
        return region.size * self.job.threads.count > self.job.budget.wave_bytes

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterable[Outcome]:
        sizes.note_calling(self.job, group, self.pipeline.regions[group], results)
        return ()

    def describe(self, outputs: Outputs, results: Results) -> None:
        outputs.summary.update(regions=len(self.pipeline.regions[outputs.group]), waves=1)


class Call(MakePieces):
    """Its first tool writes the records, also those that have no place."""

    unit = "records"
    pipeline: ReadsPipeline

    def unplaced_runs(self, results: Results) -> Iterable[tuple[str, Sequence[Blob], int]]:
        return pieces.unplaced_runs(results)

    def free_before(self, source: PieceSource) -> None:
        self.pipeline.shuffle.owner.holdings[source.key.group].free_below(source.needed_from)

    def run_tools(self, source: PieceSource, visit: Visit, drafts: Drafts) -> None:
        region = visit.region
        first, *others = self.steps_of(RegionTool)
        with contextlib.ExitStack() as sorting:
            given: Pass = partial(self._unplaced, source.unplaced)
            if source.held:
                given = sorting.enter_context(source_of(self.pipeline).sorted_records(source.held, visit))
            # The first tool goes over the records once, and that pass counts them. The others may go over them often.
            first_pass = self._final(visit, given, is_counted=True)
            later_passes: Pass = partial(self._final, visit, given)
            is_large = region is not None and self.is_large(region)
            if others and region and not is_large:
                kept = list(first_pass)
                first_pass, later_passes = iter(kept), partial(iter, kept)
                sorting.close()
            self.run_tool(first, visit, lambda: first_pass, drafts)
            for tool in others:
                if is_large:  # A caller's own process could not reuse what sorting has freed.
                    heap.release_freed_memory()
                self.run_tool(tool, visit, later_passes, drafts)

    def _unplaced(self, blobs: Iterable[Blob]) -> Iterator[Records]:
        return (block.records for blob in blobs for block in read_stored_blocks(self.job.store, blob))

    def _final(self, visit: Visit, given: Pass, is_counted: bool = False) -> Iterator[Records]:
        steps, axis, lanes = (
            self.steps_of(RecordStep),
            self.pipeline.axis,
            self.pipeline.lanes(visit.sample.name),
        )
        for original in given():
            records = original
            for step in steps:
                (records,) = step.apply(visit, [records])
            if is_counted:
                before = visit.owned(original)
                count_reads(visit.statistics, axis, lanes, before, visit.owned(records) if steps else before)
            yield records

    def count(self, outcome: Outcome) -> int:
        return int(outcome.result["records"]["count"])

    def describe(self, outputs: Outputs, results: Results) -> None:
        super().describe(outputs, results)
        called = pieces.of_regions(results, self.pipeline.regions[outputs.group])
        outputs.summary["counts"]["realigned"] = sum(piece.get("realigned", 0) for piece in called)

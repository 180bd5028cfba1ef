"""The stages on regions, where these are read straight from a sorted file."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.in_place import Drafts
from mpiseq.engine.stage import Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.formats.bam.blocks import Labelled
from mpiseq.options import Settings
from mpiseq.pipelines.reads import pieces
from mpiseq.pipelines.reads.cutting import regions_for
from mpiseq.pipelines.reads.shared import IndexedPipeline
from mpiseq.pipelines.reads.stages.call import MakePieces, PieceSource
from mpiseq.pipelines.reads.stages.regions import HeldRegion, Pass, RegionSource, source_of
from mpiseq.pipelines.reads.stages.scan import Scan
from mpiseq.pipelines.reads.stages.sums import AddStatistics
from mpiseq.pipelines.reads.steps import RegionTool, Visit
from mpiseq.tools.indexed import fetching
from mpiseq.tools.indexed.scanning import Contents


class ReadRegions(RegionSource):
    pipeline: IndexedPipeline

    def facts(self, group: str) -> Settings:
        """Or `run` would take a sample that has only been called for finished."""
        return {**super().facts(group), "the command": "call"}

    def prepare(self, groups: Mapping[str, Results]) -> None:
        """Nothing moves between ranks, so planning does it all."""
        self.pipeline.regions, self.held = {}, {}

    def plan(self, group: str, results: Results) -> list[Task]:
        pipeline, scan = self.pipeline, self.pipeline.stage(Scan)
        scan.check_whole(group, results)
        parts = scan.scanned(group, results)
        packed = self.job.store.read_all([part["contents"] for part in parts])
        stretches, bin_bytes, long_ends = Contents.joined(map(Contents.from_bytes, packed))
        pipeline.regions[group] = regions_for(
            pipeline,
            self._by_bin(np.add, bin_bytes),
            max((part["longest_span"] for part in parts), default=0),
            self._by_bin(np.maximum, long_ends) if long_ends.size else None,
            self.options.region_size,
        )
        self.held[group] = {
            region.name: HeldRegion(
                group, region, (), fetching.stretches_between(stretches, *region.padded_keys)
            )
            for region in self.unfinished(group, results)
        }
        return super().plan(group, results)

    def _by_bin(self, operation: np.ufunc, rows: I64) -> I64:
        figures = np.zeros(self.pipeline.bins.count, np.int64)
        operation.at(figures, rows[0], rows[1])
        return figures

    def fetch(self, held: HeldRegion) -> Iterator[Labelled]:
        """Callers see the order of records at one place. An update keeps it, and `call` has that of `run --bam`."""
        pipeline, source = self.pipeline, self.pipeline.files[held.sample].source
        batches = fetching.records_between(
            source, pipeline.reader(held.sample), pipeline.genome, held.stretches, *held.region.padded_keys
        )
        return fetching.tied_as_given(batches) if pipeline.is_recall else fetching.tied_by_name(batches)


class CallRegions(MakePieces):
    unit = "regions"

    def run_tools(self, source: PieceSource, visit: Visit, drafts: Drafts) -> None:
        """A region is read when a tool first asks, so one without targets never is."""
        held = source.held
        assert held

        @cache
        def read() -> Pass:
            given = sorting.enter_context(source_of(self.pipeline).sorted_records(held, visit))
            if self.is_large(held.region):
                return given
            kept = list(given())
            sorting.close()
            return partial(iter, kept)

        with contextlib.ExitStack() as sorting:
            for tool in self.steps_of(RegionTool):
                self.run_tool(tool, visit, lambda: read()(), drafts)

    def count(self, outcome: Outcome) -> int:
        return 1


class AddScannedStatistics(AddStatistics):
    """The reads were counted in the scan, and the variants as they were called."""

    def blobs(self, sample: str, results: Results) -> Sequence[Blob]:
        scanned = self.pipeline.stage(Scan).scanned(sample, results)
        called = pieces.of_regions(results, self.pipeline.regions[sample])
        return [counted["statistics"] for counted in (*scanned, *called)]

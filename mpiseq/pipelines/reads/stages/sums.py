"""Stages that add up a blob from each of a sample's regions. They hold integers, so the order does not matter."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import QueuedStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.pipelines.reads.chunks import stored_chunks
from mpiseq.pipelines.reads.pieces import stored_pieces
from mpiseq.pipelines.reads.shared import RegionPipeline
from mpiseq.pipelines.reads.steps import RegionStep
from mpiseq.report.run_json import PLOTS
from mpiseq.tools.qc import digest, layouts
from mpiseq.tools.qc.reads import LANES
from mpiseq.tools.qc.statistics import Statistics

_BLOBS_PER_TASK = 64


class SumBlobs(QueuedStage[RegionPipeline]):
    unit = "pieces"
    saves_tasks = runs_tools = False

    @abstractmethod
    def blobs(self, sample: str, results: Results) -> Sequence[Blob]: ...

    @abstractmethod
    def add(self, packed: Iterable[bytes]) -> bytes: ...

    def plan(self, group: str, results: Results) -> Iterator[Task]:
        blobs = self.blobs(group, results)
        for start in range(0, len(blobs), _BLOBS_PER_TASK):
            share = blobs[start : start + _BLOBS_PER_TASK]
            yield Task(self.key(group, start), share, len(share))

    def run(self, blobs: Sequence[Blob]) -> bytes:
        return self.add(self.job.store.read_all(list(blobs)))


class AddStatistics(SumBlobs):
    """Each piece was counted as it was made."""

    name, suffixes = "statistics", [".stats.txt", ".vcf.stats.txt"]

    def __init__(self, pipeline: RegionPipeline) -> None:
        super().__init__(pipeline)
        self._sums: dict[str, list[bytes]] = {}

    def blobs(self, sample: str, results: Results) -> Sequence[Blob]:
        """None at all if some pieces were made by a release that did not count."""
        if not (regions := self.pipeline.regions.get(sample)):
            chunks = stored_chunks(results)
            return chunks.field("statistics") if chunks.column("statistics").all() else []
        pieces = stored_pieces(results, regions)
        return (
            [piece["statistics"] for piece in pieces]
            if all("statistics" in piece for piece in pieces)
            else []
        )

    def add(self, packed: Iterable[bytes]) -> bytes:
        return Statistics.sum(packed).to_bytes()

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterable[Outcome]:
        self._sums[group] = unsaved
        return ()

    def describe(self, outputs: Outputs, results: Results) -> None:
        if outputs.group not in self._sums:
            return
        statistics = Statistics.sum(self._sums.pop(outputs.group))
        outputs.whole[f"{outputs.group}.stats.txt"] = layouts.samtools_stats(statistics).encode()
        for vcf in (file.name for file in outputs.joined if file.name.endswith(".vcf.gz")):
            outputs.whole[f"{outputs.group}.vcf.stats.txt"] = layouts.bcftools_stats(statistics, vcf).encode()
        outputs.summary |= {**digest.figures(statistics), PLOTS: digest.plots(statistics, self.pipeline.axis)}
        lanes = self.pipeline.lanes(outputs.group)
        outputs.summary |= lanes.figures(statistics.tally(LANES), statistics.reads["sequences"])
        for step in self.pipeline.parts:
            if isinstance(step, RegionStep):
                step.describe_sum(outputs, results, statistics)

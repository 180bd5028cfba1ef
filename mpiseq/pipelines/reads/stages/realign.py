"""The step that realigns reads around indels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mpiseq.formats.bam.records import Records
from mpiseq.options import Options, option
from mpiseq.pipelines.reads.shared import PREPARING, ReadsPipeline
from mpiseq.pipelines.reads.steps import RecordStep, Visit
from mpiseq.tools import realignment


@dataclass(frozen=True)
class RealignOptions(Options):
    heading, section = PREPARING, "prepare"
    realign: bool = option("--realign", default=False, help="realign reads around indels")


class Realign(RecordStep):
    name = "realigning"
    pipeline: ReadsPipeline
    options: RealignOptions

    @property
    def is_used(self) -> bool:
        return self.options.realign

    def padding(self, longest_span: int) -> int:
        return realignment.padding(longest_span)

    def longest_span_after(self, longest_span: int) -> int:
        return realignment.longest_span_after(longest_span)

    def apply(self, visit: Visit, batches: Iterable[Records]) -> Iterator[Records]:
        assert visit.region
        stats = realignment.RealignmentStats()
        yield from realignment.realign(batches, self.pipeline.genome, self.pipeline.known.indels, stats)
        visit.notes["realigned"] = stats.count(*visit.region.owned_keys)

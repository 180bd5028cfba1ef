"""The survey from which the haplotype caller learns how often a sample's reads err."""

from collections.abc import Iterable, Iterator

from mpiseq.engine.stage import Results
from mpiseq.formats.bam.records import Records
from mpiseq.options import Settings
from mpiseq.pipelines.reads.stages.sort import Sort
from mpiseq.pipelines.reads.steps import RegionSurvey, Visit
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.haplotype.library import ErrorCounter
from mpiseq.tools.regions import Region

_NOTE = "library_errors"


def library_errors(results: Results) -> list[int]:
    """The sample's counts, or none if they were not taken."""
    counts = (notes[_NOTE] for notes in results[Sort.name].values() if _NOTE in notes)
    return list(map(sum, zip(*counts, strict=True)))


class LearnLibrary(RegionSurvey):
    name = "learning the library"

    @property
    def is_used(self) -> bool:
        return self.pipeline.chosen[CallerOptions].name == "haplotype"

    def revisions(self) -> Settings:
        """The caller's version stands for it."""
        return {}

    def needed_keys(self, region: Region, results: Results) -> tuple[int, int] | None:
        return region.sampled_keys

    def look_at(self, visit: Visit, batches: Iterable[Records]) -> Iterator[Records]:
        if not (visit.region and visit.region.sampled):
            yield from batches
            return
        counter = ErrorCounter(self.pipeline.genome, visit.region.sampled)
        for records in batches:
            counter.add(records)
            yield records
        visit.notes[_NOTE] = counter.counts().tolist()

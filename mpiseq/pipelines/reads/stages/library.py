"""The survey from which the haplotype caller learns how often a sample's reads err."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import Results
from mpiseq.engine.tasks import EARLIER
from mpiseq.formats.bam.records import Records
from mpiseq.options import Chosen, Settings
from mpiseq.pipelines.reads.encodings import RecordOptions
from mpiseq.pipelines.reads.shared import RegionPipeline
from mpiseq.pipelines.reads.stages.realign import RealignOptions
from mpiseq.pipelines.reads.stages.recalibration import changes_qualities
from mpiseq.pipelines.reads.stages.regions import RegionSource
from mpiseq.pipelines.reads.steps import RegionSurvey, Visit
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.haplotype.library import REVISION, ErrorCounter
from mpiseq.tools.regions import Region

_NOTE = "library_errors"
_FOR_UPDATES = f"{_NOTE}, revision {REVISION}"


def is_hidden_in_output(chosen: Chosen) -> bool:
    """Errors are counted on the qualities as they came, at places that follow from the records' sizes as they came."""
    return (
        changes_qualities(chosen) or chosen[RealignOptions].realign or chosen[RecordOptions].format == "cram"
    )


def noted_errors(finished: Mapping[str, Any]) -> list[int] | None:
    counts: list[int] | None = finished.get("notes", {}).get(_FOR_UPDATES)
    return counts


def library_errors(pipeline: RegionPipeline, sample: str, results: Results) -> list[int] | None:
    """The sample's counts, if they were taken."""
    if pipeline.is_recall and (noted := noted_errors(results[EARLIER])) is not None:
        return noted
    surveyed = results[RegionSource.name]
    counts = [surveyed.get(r.name, {}).get(_NOTE) for r in pipeline.regions[sample] if r.sampled]
    return None if None in counts else list(map(sum, zip(*counts, strict=True)))


class LearnLibrary(RegionSurvey):
    name = "learning the library"

    @property
    def is_used(self) -> bool:
        """With another caller, for the sake of an update to this one."""
        pipeline, chosen = self.pipeline, self.pipeline.chosen
        return chosen[CallerOptions].name == "haplotype" or (
            is_hidden_in_output(chosen) and not pipeline.is_recall
        )

    def revisions(self) -> Settings:
        """The caller's version stands for it."""
        return {}

    def needed_keys(self, region: Region, results: Results) -> tuple[int, int] | None:
        is_known = self.pipeline.is_recall and noted_errors(results[EARLIER]) is not None
        return None if is_known else region.sampled_keys

    def look_at(self, visit: Visit, batches: Iterable[Records]) -> Iterator[Records]:
        if not (visit.region and visit.region.sampled):
            yield from batches
            return
        counter = ErrorCounter(self.pipeline.genome, visit.region.sampled)
        for records in batches:
            counter.add(records)
            yield records
        visit.notes[_NOTE] = counter.counts().tolist()

    def describe(self, outputs: Outputs, results: Results) -> None:
        if (counts := library_errors(self.pipeline, outputs.group, results)) is not None:
            outputs.notes[_FOR_UPDATES] = counts

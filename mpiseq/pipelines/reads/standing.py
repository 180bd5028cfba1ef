"""How far an earlier job on OUT came with a sample, by its checkpoint. Nothing is written."""

from dataclasses import dataclass, field
from pathlib import Path

from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.driver import SavedResults
from mpiseq.engine.tasks import EARLIER
from mpiseq.pipelines import resume, updating
from mpiseq.pipelines.reads import chunks
from mpiseq.pipelines.reads.pipeline import possible_names
from mpiseq.pipelines.reads.stages.call import Call
from mpiseq.pipelines.reads.stages.duplicates import MarkDuplicates
from mpiseq.pipelines.reads.stages.recalibration import SumErrors, stored_counts
from mpiseq.pipelines.reads.stages.sort import Sort
from mpiseq.pipelines.reads.verdicts import stored_verdicts


@dataclass(frozen=True)
class Standing:
    bases: float | None
    """Counted if the reads were all read, or else as estimated."""
    is_finished: bool = False
    shares_done: dict[str, float] = field(default_factory=dict)
    """By stage."""


def standing_of(out: Path, ledger: Ledger | None, sample: str, lanes: int, bases: float | None) -> Standing:
    """Refuses outputs that the job would refuse."""
    resume.refuse_unknown_outputs(out, ledger, sample, possible_names)
    if not ledger or updating.lost_outputs(out, ledger, sample):
        return Standing(bases)
    if finished := ledger.finished(sample):
        return Standing(finished["summary"]["counts"]["bases"], is_finished=True)
    results = SavedResults(ledger, sample)
    if ledger.kept(sample):
        done: dict[str, float] = {chunks.STAGE: 1, MarkDuplicates.name: 1}
        return Standing(results[EARLIER]["summary"]["counts"]["bases"], shares_done=done)
    stored = chunks.stored_chunks(results)
    if not stored:
        return Standing(bases)
    aligned, records = map(stored.counts.__getitem__, ("bases", "records"))
    streamed = results[chunks.STREAM].values()
    are_marked = bool(stored_verdicts(results))
    if are_marked or (len(streamed) == lanes and sum(lane["chunks"] for lane in streamed) == len(stored)):
        bases = aligned
    called = sum(pieces["records"]["count"] for pieces in results[Call.name].values())
    counted = sum(region["records"] for region in results[Sort.name].values())
    shares = {
        chunks.STAGE: aligned / bases if bases else 0,
        MarkDuplicates.name: are_marked,
        Sort.name: 1 if stored_counts(results) else max(counted, called) / max(1, records),
        SumErrors.name: bool(stored_counts(results)),
        Call.name: called / max(1, records),
    }
    return Standing(bases, shares_done={stage: min(1.0, share) for stage, share in shares.items()})

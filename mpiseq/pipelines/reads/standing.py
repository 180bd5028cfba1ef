"""How far an earlier job on OUT came with a sample, by its checkpoint. Nothing is written."""

from dataclasses import dataclass, field
from pathlib import Path

from mpiseq.engine.checkpoint import Ledger
from mpiseq.pipelines import gather, resume
from mpiseq.pipelines.reads.stages import align, call, chunks, duplicates, recalibrate, shuffle


@dataclass(frozen=True)
class Standing:
    bases: float | None
    """Counted if the reads were all read, or else as estimated."""
    is_finished: bool = False
    shares_done: dict[str, float] = field(default_factory=dict)
    """By stage."""


def standing_of(out: Path, ledger: Ledger | None, sample: str, lanes: int, bases: float | None) -> Standing:
    """Refuses outputs that the job would refuse."""
    resume.refuse_unknown_outputs(out, ledger, sample)
    if not ledger or gather.lost_outputs(out, ledger, sample):
        return Standing(bases)
    if finished := gather.finished(ledger, sample):
        return Standing(finished["summary"]["counts"]["bases"], is_finished=True)
    counts = [chunk["counts"] for chunk in ledger.results(sample, chunks.STAGE).values()]
    if not counts:
        return Standing(bases)
    aligned, records = (sum(chunk[name] for chunk in counts) for name in ("bases", "records"))
    streamed = ledger.results(sample, align.STREAM).values()
    are_marked = bool(duplicates.stored_verdicts(ledger, sample))
    if are_marked or (len(streamed) == lanes and sum(lane["chunks"] for lane in streamed) == len(counts)):
        bases = aligned
    called = sum(pieces["records"]["count"] for pieces in ledger.results(sample, call.STAGE).values())
    in_order = sum(region["records"] for region in ledger.results(sample, shuffle.STAGE).values())
    shares = {
        chunks.STAGE: aligned / bases if bases else 0,
        duplicates.STAGE: are_marked,
        shuffle.STAGE: (in_order + called) / max(1, records),
        recalibrate.STAGE: bool(recalibrate.stored_counts(ledger, sample)),
        call.STAGE: called / max(1, records),
    }
    return Standing(bases, shares_done={stage: min(1.0, share) for stage, share in shares.items()})

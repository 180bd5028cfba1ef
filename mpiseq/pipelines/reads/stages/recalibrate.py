"""One recalibration table for each sample, from the counts of all its regions."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob, Store
from mpiseq.engine.tasks import Key
from mpiseq.errors import InputError
from mpiseq.formats.sheet.samples import Sample
from mpiseq.pipelines.reads.stages import shuffle
from mpiseq.system import accounts
from mpiseq.tools.recalibration import Counts, Table
from mpiseq.tools.regions import Region

STAGE = "recalibrate"

_TASK = "counts"


def stored_counts(ledger: Ledger, sample: str) -> Blob | None:
    return ledger.results(sample, STAGE).get(_TASK)


def learnt_table(store: Store, counts: Blob, sample: Sample) -> Table:
    return Table.from_counts(Counts.from_bytes(store.read(counts)), sample.read_groups)


def check_given_table(table: Table, path: Path, sample: Sample) -> None:
    if missing := table.missing_read_groups(sample.read_groups):
        raise InputError(
            f"{path} has no rows for the read group {missing[0]} of {sample.name}. A table names a read group by "
            "its PU, or else its ID. Use the table of these reads, or make one with --known-sites."
        )


def sum_counts(job: Job, regions: Mapping[str, Sequence[Region]]) -> None:
    """The counts are integers, so their sum does not depend on who adds them."""
    world = job.world
    pending = world.broadcast(
        lambda: [sample for sample in regions if not stored_counts(job.checkpoint, sample)]
    )
    if not pending:
        return

    def blobs(sample: str) -> list[Blob]:
        stored = job.checkpoint.results(sample, shuffle.STAGE)
        return [stored[region.name]["error_counts"] for region in regions[sample]]

    @accounts.charged_to(accounts.PER_RANK)
    def add_up(share: Sequence[Blob]) -> Counts:
        return sum((Counts.from_bytes(job.store.read(blob)) for blob in share), Counts())

    def save(sample: str, shares: list[Counts]) -> Blob:
        return job.store.append(sample, "recalibration", sum(shares, Counts()).to_bytes())[0]

    with job.stage(STAGE, len(pending), "samples") as meter:
        for sample in pending:
            shares = world.gather(job.threads.run(partial(add_up, world.deal(partial(blobs, sample)))))
            if world.is_root:
                job.checkpoint.record(
                    Key(sample, STAGE, _TASK), job.threads.run(partial(save, sample, shares))
                )
                meter.advance(1, 1)

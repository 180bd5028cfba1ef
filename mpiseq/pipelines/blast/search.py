"""Searching the batches. Each leaves a whole report of its own, from which the merged one takes the middle."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from isal import isal_zlib

from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.job import Job
from mpiseq.engine.queue import tasks_per_rank
from mpiseq.engine.store import Blob, BlobWriter, Store
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import MpiseqError
from mpiseq.pipelines.blast import screen
from mpiseq.pipelines.gather import JoinedFile
from mpiseq.system.files import partial_path, sync_folder
from mpiseq.tools.blast import batching, queries, reports
from mpiseq.tools.blast.batching import Batch, Lengths
from mpiseq.tools.blast.queries import Census, QueryFile
from mpiseq.tools.blast.reports import GZIP_WINDOW, gzip_member
from mpiseq.tools.blast.search import Search

GROUP = "blast"
STAGE = "search"
BATCHES_FOLDER = "batches"

_WARNINGS_SHOWN = 3


class Searched(TypedDict):
    start: int
    stop: int
    letters: int
    file: str
    """In OUT."""
    head: Blob
    body: Blob
    tail: Blob
    reports: int
    queries_with_hits: int | None
    warnings: int
    screened: screen.Screened | None


@dataclass(frozen=True)
class Plan:
    files: Sequence[QueryFile]
    census: Census
    lengths: Lengths
    processes_per_rank: int
    processes: int
    threads: int
    """Of each process."""
    file_name: Callable[[Batch], str]


def stored_batches(ledger: Ledger) -> list[Searched]:
    return sorted(ledger.results(GROUP, STAGE).values(), key=lambda batch: batch["start"])


def search_batches(job: Job, search: Search, plan: Plan) -> None:
    done = stored_batches(job.checkpoint) if job.world.is_root else []
    letters_done = sum(batch["letters"] for batch in done)
    shown: set[str] = set()

    def tasks() -> Iterator[Task]:
        finished = {batch["start"]: batch["stop"] for batch in done}
        letters = plan.census.letters - letters_done
        for batch in batching.cut(
            queries.stream(plan.files), plan.lengths, letters, plan.processes, finished
        ):
            yield Task(Key(GROUP, STAGE, f"{batch.start + 1}-{batch.stop}"), batch, batch.letters)

    def on_result(outcome: Outcome) -> None:
        result, warnings = outcome.result
        job.checkpoint.record(outcome.key, result)
        meter.advance(outcome.weight, result["stop"] - result["start"])
        for warning in warnings:
            if warning not in shown and len(shown) < _WARNINGS_SHOWN:
                shown.add(warning)
                job.progress.warn(warning.removeprefix("Warning: "))

    with job.stage(STAGE, plan.census.letters, "queries") as meter, tasks_per_rank(plan.processes_per_rank):
        meter.skip(letters_done)
        job.run_tasks(
            tasks() if job.world.is_root else [],
            lambda batch: _search(job, search, plan, batch),
            on_result,
        )


def check_complete(batches: Sequence[Searched], census: Census) -> None:
    edges = [0, *(batch["stop"] for batch in batches)]
    if edges != [*(batch["start"] for batch in batches), census.queries]:
        raise MpiseqError(
            f"the batches do not hold each of the {census.queries} queries once. Please report this."
        )


def merged(store: Store, name: str, batches: Sequence[Searched], format: int) -> JoinedFile:
    separator = reports.separator(format)
    between = store.append(GROUP, STAGE, gzip_member(separator)) if separator else []
    blobs = [batches[0]["head"], batches[0]["body"]]
    for batch in batches[1:]:
        blobs += [*between, batch["body"]]
    if format != 7:
        return JoinedFile(name, [*blobs, batches[-1]["tail"]])
    closing = reports.closing_comment(sum(batch["reports"] for batch in batches))
    return JoinedFile(name, blobs, end=gzip_member(closing))


def _search(job: Job, search: Search, plan: Plan, batch: Batch) -> tuple[Searched, list[str]]:
    """Returns BLAST's first few warnings too."""
    name = plan.file_name(batch)
    path = job.out / name
    draft = partial_path(job.out / f"{path.name}.{job.launch}")
    try:
        with search.run(batch) as found, draft.open("wb") as file:
            writer = BlobWriter(file, os.path.relpath(job.out.resolve() / name, job.store.folder.resolve()))
            head = _member(writer, [found.head] if found.head else None)
            body = _member(writer, found.body)
            tail = _member(writer, [found.tail] if found.tail else None)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
    sys.stderr.write("".join(f"queries {batch.start + 1}-{batch.stop}: {line}\n" for line in found.warnings))
    sys.stderr.flush()
    screened = None
    if search.screen:
        is_fastq = plan.census.is_fastq
        screened = screen.store_batch(job.store, GROUP, search.screen, batch, found.assignments, is_fastq)
    result = Searched(
        start=batch.start,
        stop=batch.stop,
        letters=batch.letters,
        file=name,
        head=head,
        body=body,
        tail=tail,
        reports=found.reports,
        queries_with_hits=found.queries_with_hits,
        warnings=len(found.warnings),
        screened=screened,
    )
    return result, found.warnings[:_WARNINGS_SHOWN]


def _member(writer: BlobWriter, texts: Iterable[bytes] | None) -> Blob:
    if texts is None:
        return writer.end_blob()
    compressor = isal_zlib.compressobj(wbits=GZIP_WINDOW)
    for text in texts:
        if compressed := compressor.compress(text):
            writer.write(compressed)
    return writer.end_blob(compressor.flush())

"""Fetching the inputs that must be files, and uploading the outputs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mpiseq.engine.job import Job
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import InputError, ResourceError, UsageError
from mpiseq.report import run_json
from mpiseq.storage import remote
from mpiseq.storage.object_stores import Status
from mpiseq.storage.urls import Location

STAGE = "upload"
INPUTS_FOLDER = "inputs"
REFERENCE_COMPANIONS = (".alt",)

_GROUP = "/results"


def fetch(job: Job, location: Location, folder: Path | None = None, companions: Sequence[str] = ()) -> Path:
    """A path that every rank can read. All ranks call this together. Copies go to OUT/inputs by default."""
    if isinstance(location, Path):
        return location

    def download() -> Path:
        with job.progress.steps() as steps:
            return remote.fetch(location, folder or job.out / INPUTS_FOLDER, companions, steps)

    return job.on_root(download)


def fetch_reference(job: Job, fasta: Location, index_dir: Path | None) -> Path:
    """With `index_dir`, jobs share one copy, as they share its index."""
    return fetch(job, fasta, index_dir and index_dir / INPUTS_FOLDER, REFERENCE_COMPANIONS)


def check_not_out(results: Location | None, out: Path) -> None:
    if isinstance(results, Path) and results.resolve() == out.resolve():
        raise UsageError("--results names OUT itself. Leave it out, or name another place.")


def check_writable(job: Job, results: Location) -> None:
    def try_writing() -> None:
        check_not_out(results, job.out)
        probe = results / f".mpiseq-probe-{job.launch}"
        remote.write_file(probe, b"mpiseq checks that it can write here.\n")
        remote.remove(probe)

    job.on_root(try_writing)


def upload(job: Job, results: Location, names: Sequence[str]) -> None:
    """Copy those files of OUT that `results` lacks. All ranks call this together; `names` matters on the root."""
    missing = job.on_root(lambda: [name for name in names if not _is_uploaded(job, results, name)])
    if not missing:
        return
    # The mark of an earlier completion must not vouch for a mixture of old and new files.
    job.on_root(lambda: remote.remove(results / run_json.FILE_NAME))
    sizes = {name: (job.out / name).stat().st_size for name in missing} if job.world.is_root else {}
    tasks = [Task(Key(_GROUP, STAGE, name), name, size) for name, size in sizes.items()]

    def on_result(outcome: Outcome) -> None:
        job.checkpoint.record(outcome.key, outcome.result)
        meter.advance(outcome.weight, int(outcome.weight))

    with job.stage(STAGE, sum(sizes.values()), "bytes") as meter:
        job.run_tasks(
            sorted(tasks, key=lambda task: -task.weight),
            partial(_copy, job, results),
            on_result,
            is_timed=False,
        )


def mark_complete(job: Job, results: Location, is_complete: bool) -> None:
    """On the root, after `upload`: run.json is among the results only if all the others are."""
    name = run_json.FILE_NAME
    if not is_complete:
        job.threads.run(lambda: remote.remove(results / name))
        job.progress.say(f"The outputs that are finished are in {results}, without {name}.")
        return
    if not job.threads.run(lambda: _is_uploaded(job, results, name)):
        job.checkpoint.record(Key(_GROUP, STAGE, name), job.threads.run(lambda: _copy(job, results, name)))
    job.progress.say(f"The results are in {results}.")


def _copy(job: Job, results: Location, name: str) -> dict[str, Any]:
    try:
        return _receipt(job, results, name, remote.write_file(results / name, job.out / name))
    except InputError as error:  # No sample is at fault, so the job ends.
        raise ResourceError(f"{error} The outputs are in {job.out}; the same command uploads them.") from None


def _is_uploaded(job: Job, results: Location, name: str) -> bool:
    receipt = job.checkpoint.results(_GROUP, STAGE).get(name)
    copy = remote.stat_if_readable(results / name) if receipt else None
    return copy is not None and receipt == _receipt(job, results, name, copy)


def _receipt(job: Job, results: Location, name: str, copy: Status) -> dict[str, Any]:
    original = remote.stat(job.out / name)
    return {
        "to": str(results / name),
        "original": [original.size, original.version],
        "copy": [copy.size, copy.version],
    }

"""Fetching the inputs that must be files, and checking where the outputs go."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.errors import UsageError
from mpiseq.options import Options, option, values
from mpiseq.storage import remote
from mpiseq.storage.urls import Location

INPUTS_FOLDER = "inputs"
REFERENCE_COMPANIONS = (".alt",)


@dataclass(frozen=True)
class ResultOptions(Options):
    results: Location | None = option(
        "--results URL", type=values.destination, help="copy the outputs to s3://, gs:// or a folder"
    )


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


def check_writable(job: Job, results: Location | None) -> None:
    def try_writing(results: Location) -> None:
        check_not_out(results, job.out)
        probe = results / f".mpiseq-probe-{job.launch}"
        remote.write_file(probe, b"mpiseq checks that it can write here.\n")
        remote.remove(probe)

    if results:
        job.on_root(partial(try_writing, results))

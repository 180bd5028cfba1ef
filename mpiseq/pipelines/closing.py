"""Ending a job: the report, the upload, and last of all run.json."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mpiseq.engine.driver import Driver
from mpiseq.engine.job import Job
from mpiseq.engine.stage import Pipeline
from mpiseq.pipelines import upload
from mpiseq.pipelines.transfer import ResultOptions
from mpiseq.report import run_json
from mpiseq.report.summary import closing_summary, files_summary
from mpiseq.storage import remote
from mpiseq.storage.urls import redact
from mpiseq.system.files import publish

Endings = Mapping[str, Mapping[str, Any] | str]
"""Each sample's outputs and summary, or the reason that it failed."""


def close_out(
    driver: Driver,
    pipeline: Pipeline,
    options: Mapping[str, Any],
    tools: Mapping[str, str],
    files: Endings | None = None,
) -> None:
    """All ranks call this together. A job on files gives their endings, in place of its groups'."""
    job, destination = driver.job, pipeline.chosen[ResultOptions].results
    endings: Endings = {}
    if job.world.is_root:
        endings = files or {
            g: driver.checkpoint.finished(g) or str(driver.failures[g]) for g in driver.groups
        }
        _write_report(job, tools, endings, is_of_files=bool(files))
    names = [name for ending in endings.values() if not isinstance(ending, str) for name in ending["outputs"]]
    names.append(run_json.REPORT_NAME)
    uploading = upload.Upload(pipeline, destination, names) if destination else None
    if uploading:
        job.on_root(lambda: _forget_outdated(driver, uploading, names))
        driver.run([uploading], [upload.GROUP])
    if not job.world.is_root:
        return
    if (job.out / run_json.FILE_NAME).exists():
        job.progress.say(
            f"Nothing {'else ' if destination else ''}to do: {job.out} is complete. Use --restart to make it again."
        )
    else:
        run = _write_run_json(job, options, tools, endings)
        job.progress.say((files_summary if files else closing_summary)(run, job.out))
    if uploading:
        job.threads.run(lambda: _mark_complete(driver, uploading))


def _write_report(job: Job, tools: Mapping[str, str], endings: Endings, *, is_of_files: bool) -> None:
    """A finished job's report is left alone, or made again if it is missing."""
    path, history = job.out / run_json.REPORT_NAME, job.monitor.history
    if path.exists() and (job.out / run_json.FILE_NAME).exists():
        return
    assert history
    history.current.seconds = time.time() - history.current.started
    command, versions = list(map(redact, sys.argv[1:])), run_json.versions(tools)

    def write() -> None:
        from mpiseq.report import page  # Only the root pays for importing Jinja2.

        publish(path, page.render(page.Report(endings, command, versions, history.launches, is_of_files)))

    job.threads.run(write)


def _write_run_json(
    job: Job, options: Mapping[str, Any], tools: Mapping[str, str], endings: Endings
) -> dict[str, Any]:
    job.note_serial_time("end")
    run = run_json.describe_run(job, options, tools, endings)
    publish(job.out / run_json.FILE_NAME, json.dumps(run, indent=1, default=str).encode() + b"\n")
    return run


def _forget_outdated(driver: Driver, uploading: upload.Upload, names: Sequence[str]) -> None:
    receipts = driver.results(upload.GROUP)[uploading.name]
    for name in names:
        if name in receipts and uploading.is_outdated(name, receipts[name]):
            driver.checkpoint.discard(uploading.key(upload.GROUP, name))


def _mark_complete(driver: Driver, uploading: upload.Upload) -> None:
    """run.json is among the results only if all the others are."""
    name, destination, say = run_json.FILE_NAME, uploading.destination, driver.job.progress.say
    if driver.failures:
        remote.remove(destination / name)
        say(f"The outputs that are finished are in {destination}, without {name}.")
        return
    if uploading.is_outdated(name, driver.results(upload.GROUP)[uploading.name].get(name)):
        driver.checkpoint.record(uploading.key(upload.GROUP, name), uploading.run(name))
    say(f"The results are in {destination}.")

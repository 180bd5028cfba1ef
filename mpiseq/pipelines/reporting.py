"""Writing report.html, on the root. It comes before the upload, and so before run.json."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from mpiseq.engine.job import Job
from mpiseq.report import run_json
from mpiseq.storage.urls import redact
from mpiseq.system.files import publish


def write_report(
    job: Job,
    tools: Mapping[str, str],
    outcomes: Mapping[str, Mapping[str, Any] | str],
    *,
    is_of_files: bool = False,
) -> None:
    """A finished job's report is left alone, or made again if it is missing."""
    path, history = job.out / run_json.REPORT_NAME, job.monitor.history
    if path.exists() and (job.out / run_json.FILE_NAME).exists():
        return
    assert history
    history.current.seconds = time.time() - history.current.started
    command, versions = list(map(redact, sys.argv[1:])), run_json.versions(tools)

    def write() -> None:
        from mpiseq.report import page  # Only the root pays for importing Jinja2.

        publish(path, page.render(page.Report(outcomes, command, versions, history.launches, is_of_files)))

    job.threads.run(write)

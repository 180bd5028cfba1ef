"""run.json: what a job did, for programs to read."""

import json
import platform
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from mpiseq import __version__
from mpiseq.engine import library
from mpiseq.engine.monitoring.timings import StageTime

FILE_NAME = "run.json"
REPORT_NAME = "report.html"
VERSION = 1
PLOTS = "plots"
"""The part of a sample's summary that only the report shows."""


@dataclass(frozen=True)
class Launch:
    """The launch that ended the job."""

    started: float
    hosts: Sequence[str]
    """Of each rank."""
    threads: int
    memory: int
    stages: Sequence[StageTime]
    serial_seconds: Mapping[str, float]
    seconds_to_start: float
    """Before `started`: the launcher, Python and MPI."""
    step_seconds: Mapping[str, float]
    sizes: Mapping[str, Any]

    @property
    def first_aligned_seconds(self) -> float | None:
        first = next((stage.first_result_seconds for stage in self.stages if stage.name == "align"), None)
        return None if first is None else self.seconds_to_start + first


def describe_run(
    launch: Launch,
    options: Mapping[str, Any],
    tools: Mapping[str, str],
    samples: Mapping[str, Mapping[str, Any] | str],
) -> dict[str, Any]:
    """A sample is given by its outputs and summary, or by the reason that it failed."""
    described = {
        name: {"state": "failed", "error": result}
        if isinstance(result, str)
        else {"state": "complete", "outputs": sorted(result["outputs"]), **result["summary"]}
        for name, result in samples.items()
    }
    for sample in described.values():
        sample.pop(PLOTS, None)
    return {
        "format_version": VERSION,
        "state": "failed"
        if any(sample["state"] == "failed" for sample in described.values())
        else "complete",
        "command": sys.argv[1:],
        "versions": versions(tools),
        "options": options,
        "started": datetime.fromtimestamp(launch.started).astimezone().isoformat(timespec="seconds"),
        "seconds": time.time() - launch.started,
        "launch_seconds": launch.seconds_to_start,
        "first_aligned_seconds": launch.first_aligned_seconds,
        "ranks": len(launch.hosts),
        "threads": launch.threads,
        "memory": launch.memory,
        "hosts": launch.hosts,
        "samples": described,
        "stages": {stage.name: _without_name(stage) for stage in launch.stages},
        "serial_seconds": launch.serial_seconds,
        "step_seconds": launch.step_seconds,
        **launch.sizes,
    }


def versions(tools: Mapping[str, str]) -> dict[str, str]:
    return {
        "mpiseq": __version__,
        "python": platform.python_version(),
        "mpi": " ".join(library.vendor()),
        **tools,
    }


def withdraw(out: Path) -> None:
    """Remove what tells of an earlier end of the job."""
    for name in (FILE_NAME, REPORT_NAME):
        (out / name).unlink(missing_ok=True)


def is_complete(out: Path) -> bool:
    try:
        return bool(json.loads((out / FILE_NAME).read_bytes())["state"] == "complete")
    except (OSError, ValueError, KeyError):
        return False


def samples_if_complete(out: Path) -> set[str]:
    return set(json.loads((out / FILE_NAME).read_bytes())["samples"]) if is_complete(out) else set()


def _without_name(stage: StageTime) -> dict[str, Any]:
    return {field: value for field, value in asdict(stage).items() if field != "name"}

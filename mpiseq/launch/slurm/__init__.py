"""Slurm's client programs, and the note that a submission leaves in OUT."""

import hashlib
import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.system.children import run_tool

VERSION = 1

_UNUSABLE = re.compile("down|drain|fail|future|inval|unknown")
_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")
# These hold a user's defaults, which would hide jobs and nodes.
_FILTERS = ("SQUEUE_", "SINFO_", "SCANCEL_")


@dataclass(frozen=True)
class Allocation:
    partition: str
    nodes: int
    ranks: int
    threads: int
    node_memory: int | None
    """None where Slurm does not count memory."""
    seconds: float

    @property
    def ranks_per_node(self) -> int:
        return math.ceil(self.ranks / self.nodes)


@dataclass(frozen=True)
class NodeType:
    """The working nodes of a partition that are alike."""

    partition: str
    cores: int
    memory: float
    """Bytes; infinite where Slurm has not been told."""
    time_limit: float
    """Seconds."""
    count: int
    has_gpus: bool = False


@dataclass(frozen=True)
class QueuedJob:
    id: str
    name: str
    state: str
    reason: str
    started: float | None


@dataclass(frozen=True)
class Submission:
    job: str
    submitted: float
    cancelled: bool = False
    format_version: int = VERSION

    def save(self, out: Path) -> None:
        draft = _note(out).with_name(".submission")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(_note(out))


def read_submission(out: Path) -> Submission | None:
    try:
        return Submission(**json.loads(_note(out).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        raise InputError(f"{_note(out)} is damaged, or from a later mpiseq. Remove it.") from None


def job_name(out: Path) -> str:
    """Ties jobs to their OUT. Their numbers cannot: Slurm reuses them, and a copy of OUT has the same."""
    return f"mpiseq-{hashlib.sha256(os.fsencode(out.resolve())).hexdigest()[:10]}"


def parse_time(text: str) -> int:
    """Seconds, from Slurm's M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := _TIME.fullmatch(text)):
        raise ValueError(f"{text!r} is not a time")
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def node_types() -> list[NodeType]:
    counts: Counter[tuple[str, int, float, float, bool]] = Counter()
    for row in _table("sinfo", "--exact", "--format=%R|%a|%T|%c|%m|%l|%D|%G"):
        partition, availability, state, cores, mebibytes, limit, count, resources = row
        if availability == "up" and not _UNUSABLE.match(state):
            memory = int(mebibytes) << 20 if int(mebibytes) > 1 else math.inf  # RealMemory defaults to 1.
            seconds = parse_time(limit) if limit[0].isdigit() else math.inf
            counts[partition, int(cores), memory, seconds, "gpu" in resources] += int(count)
    return [NodeType(*kind[:-1], count, kind[-1]) for kind, count in counts.items()]


def queued_jobs(out: Path, also: str | None = None) -> list[QueuedJob]:
    """The unfinished jobs that were submitted for OUT, and the one numbered `also`, oldest first."""
    name = job_name(out)
    # Asking by number fails once Slurm has forgotten the job, just as it does when Slurm is down.
    rows = _table("squeue", "--all", "--sort=i", "--format=%A|%T|%S|%r|%j", *[f"--name={name}"] * (not also))
    jobs = (
        QueuedJob(row[0], row[4], row[1], row[3], float(row[2]) if row[2].isdigit() else None)
        for row in rows
        if len(row) >= 5
    )
    return [job for job in jobs if job.name == name or job.id == also]


def submit(script: Path, out: Path, after: str | None = None) -> str:
    """The number of the new job."""
    dependency = [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"] if after else []
    answer = _ask("sbatch", "--parsable", f"--job-name={job_name(out)}", *dependency, str(script.absolute()))
    return answer.split()[-1].partition(";")[0]


def cancel(jobs: Sequence[str]) -> None:
    _ask("scancel", "--quiet", *jobs)


def _table(*command: str) -> list[list[str]]:
    return [line.split("|") for line in _ask(*command, "--noheader").splitlines()]


def _ask(*command: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}
    if command[0] == "squeue":
        environment["SLURM_TIME_FORMAT"] = "%s"
    return run_tool(command, env=environment).decode(errors="replace")


def _note(out: Path) -> Path:
    return out / "logs" / "submission.json"

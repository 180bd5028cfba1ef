"""Slurm's client programs, and the note that a submission leaves in OUT."""

import hashlib
import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from mpiseq.errors import InputError, ToolError
from mpiseq.launch.slurm import environment
from mpiseq.system.children import run_tool

VERSION = 1

_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")
_MEMORY = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)B?", re.IGNORECASE)


@dataclass(frozen=True)
class Allocation:
    partition: str
    nodes: int
    ranks: int
    threads: int
    node_memory: int | None
    """None where Slurm does not count memory."""
    seconds: float
    idle_cpus: int = 0
    """For each rank, beyond its threads, where memory comes only with CPUs."""

    @property
    def ranks_per_node(self) -> int:
        return math.ceil(self.ranks / self.nodes)


@dataclass(frozen=True)
class Limits:
    """What one job may have. Memory is in bytes."""

    fewest_nodes: int = 1
    nodes: float = math.inf
    cpus: float = math.inf
    memory: float = math.inf
    node_memory: float = math.inf
    cpu_memory: float = math.inf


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
    limits: Limits = Limits()
    is_default: bool = False
    closed_by: str | None = None
    """The partition's rule that keeps this user's job out, such as AllowAccounts=other."""

    @property
    def most_memory(self) -> float:
        """That a job may ask of one node."""
        limits = self.limits
        return min(self.memory, limits.memory, limits.node_memory, limits.cpu_memory * self.cores)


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


def parse_memory(text: str) -> int:
    """Bytes, from Slurm's 500 (MiB), 500M or 1.50G."""
    if not (found := _MEMORY.fullmatch(text)):
        raise ValueError(f"{text!r} is not a size")
    return int(float(found[1]) * 1024 ** " KMGTP".index(found[2].upper() or "M"))


@cache
def configuration() -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)", ask("scontrol", "show", "config"), re.MULTILINE))


def queued_jobs(out: Path, also: str | None = None) -> list[QueuedJob]:
    """The unfinished jobs that were submitted for OUT, and the one numbered `also`, oldest first."""
    name = job_name(out)
    # Asking by number fails once Slurm has forgotten the job, just as it does when Slurm is down.
    rows = table("squeue", "--all", "--sort=i", "--format=%A|%T|%S|%r|%j", *[f"--name={name}"] * (not also))
    jobs = (
        QueuedJob(row[0], row[4], row[1], row[3], float(row[2]) if row[2].isdigit() else None)
        for row in rows
        if len(row) >= 5
    )
    return [job for job in jobs if job.name == name or job.id == also]


def submit(script: Path, options: Sequence[str], after: str | None = None) -> str:
    """The number of the new job. Only on the command line do the script's `options` beat SBATCH_ variables."""
    dependency = [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"] if after else []
    answer = ask("sbatch", "--parsable", *options, *dependency, str(script.absolute()))
    return answer.split()[-1].partition(";")[0]


def refusal(options: Sequence[str]) -> str | None:
    """Why Slurm would not take such a job now. This covers the site's own rules, which nothing else shows."""
    try:
        ask("sbatch", "--test-only", "--wrap=true", *options)
    except ToolError as error:
        return " ".join(str(error).partition("\n")[2].split())
    return None


def cancel(jobs: Sequence[str]) -> None:
    ask("scancel", "--quiet", *jobs)


def table(program: str, *arguments: str) -> list[list[str]]:
    return [line.split("|") for line in ask(program, "--noheader", *arguments).splitlines()]


def ask(*command: str) -> str:
    variables = environment.for_clients()
    if command[0] == "squeue":
        variables["SLURM_TIME_FORMAT"] = "%s"
    return run_tool(command, env=variables).decode(errors="replace")


def _note(out: Path) -> Path:
    return out / "logs" / "submission.json"

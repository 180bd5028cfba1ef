"""The options of every job. None of them changes a result."""

from dataclasses import dataclass
from pathlib import Path

from mpiseq.options import Heading, Options, option, values

RESOURCES = Heading("resources", "These never change the result, and may differ on resuming.")
FAILURES = Heading("failures")


@dataclass(frozen=True)
class OutOptions(Options):
    section = None
    out: Path = option(
        "-o, --out",
        type=values.local_folder,
        required=True,
        help="the output folder, which all hosts must see",
    )


@dataclass(frozen=True)
class JobOptions(Options):
    heading, section = FAILURES, None
    threads: int | None = option(
        "--threads N",
        type=values.at_least(1),
        heading=RESOURCES,
        help="per rank (default: its share of the cores)",
    )
    memory: int | None = option(
        "--memory SIZE",
        type=values.memory_size,
        heading=RESOURCES,
        help="per rank, without the index; from 256M per thread (default: half its share of the job's limit)",
    )
    scratch: Path | None = option(
        "--scratch DIR",
        type=Path,
        heading=RESOURCES,
        help="a node-local folder for temporary files and index copies",
    )
    retries: int = option(
        "--retries N", default=3, type=values.at_least(0), help="of a failed task (default: %(default)s)"
    )
    task_timeout: float | None = option(
        "--task-timeout TIME", type=values.seconds, help="a task that takes longer has failed"
    )
    heartbeat_timeout: float = option(
        "--heartbeat-timeout TIME",
        default=120,
        type=values.seconds,
        help="a rank that is silent for longer is lost (default: %(default)s s)",
    )
    restart: bool = option(
        "--restart", default=False, help="discard the work and outputs of what this call names"
    )

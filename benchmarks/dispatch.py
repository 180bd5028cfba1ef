"""The cost of dispatching: the real engine on many ranks, with tasks that only sleep."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from benchmarks.tables import markdown_table
from mpiseq.engine.driver import Driver
from mpiseq.engine.options import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import MpiseqError
from mpiseq.launch.launchers import Launcher
from mpiseq.system.children import run_tool

TARGET: Final = 0.95
_RESULT: Final = "dispatch.json"


class Dispatching(NamedTuple):
    ranks: int
    tasks: int
    task_seconds: float
    seconds: float
    """Of the stage, on the root."""
    root_cpu_seconds: float
    """Dispatching and the checkpoint."""
    cpu_seconds: float
    """Of all ranks, which is mostly polling."""
    gaps: list[float]
    """From the end of a task to the start of its rank's next: the median, 99th percentile and longest."""
    tail_seconds: float
    """From the first rank's running out of tasks to the end of the last."""

    @property
    def efficiency(self) -> float:
        return self.tasks * self.task_seconds / self.ranks / self.seconds


def measure(ranks: int, tasks_per_rank: int, task_seconds: float) -> Dispatching:
    with tempfile.TemporaryDirectory() as out:
        size = [f"--tasks={tasks_per_rank}", f"--seconds={task_seconds}", f"--out={out}"]
        run_tool(Launcher(ranks).command([sys.executable, "-m", "benchmarks.dispatch", *size], os.environ))
        return Dispatching(*json.loads(Path(out, _RESULT).read_bytes()))


def table(results: Sequence[Dispatching]) -> str:
    rows = [["ranks", "tasks", "task s", "wall s", "efficiency", "gap ms: median, 99%, most", "tail s"]]
    rows[0] += ["root CPU ms per task", "cores polling"]
    for found in results:
        row = [str(found.ranks), str(found.tasks), f"{found.task_seconds:g}", f"{found.seconds:.2f}"]
        row += [f"{found.efficiency:.1%}", ", ".join(f"{gap * 1e3:.1f}" for gap in found.gaps)]
        row += [f"{found.tail_seconds:.2f}", f"{found.root_cpu_seconds / found.tasks * 1e3:.2f}"]
        rows.append([*row, f"{found.cpu_seconds / found.seconds:.2f}"])
    return markdown_table(rows)


def _sleep_on_all_ranks(driver: Driver, tasks_per_rank: int, seconds: float) -> None:
    job, world = driver.job, driver.job.world
    count = tasks_per_rank * world.size
    tasks = [
        Task(Key("sleep", "sleep", str(number)), seconds) for number in range(count if world.is_root else 0)
    ]
    spans: list[tuple[float, float]] = []

    def sleep(payload: float) -> int:
        start = time.time()
        time.sleep(payload)
        spans.append((start, time.time()))
        return world.rank

    def on_result(outcome: Outcome) -> None:
        driver.checkpoint.record(outcome.key, outcome.result)
        meter.advance(1, 1)

    world.barrier()
    with job.metered("sleep", count, "tasks") as meter:
        driver.run_tasks(tasks, sleep, on_result)
    if spans_by_rank := world.gather(spans):
        stage = job.timings["sleep"]
        gaps = [after[0] - before[1] for own in spans_by_rank for before, after in pairwise(own)]
        ends = [own[-1][1] for own in spans_by_rank if own]
        found = Dispatching(
            ranks=world.size,
            tasks=sum(map(len, spans_by_rank)),
            task_seconds=seconds,
            seconds=stage.seconds,
            root_cpu_seconds=job.serial_seconds["sleep"],
            cpu_seconds=sum(rank.cpu_seconds for rank in stage.ranks),
            gaps=np.percentile(gaps or [0], [50, 99, 100]).tolist(),
            tail_seconds=max(ends) - min(ends),
        )
        (job.out / _RESULT).write_text(json.dumps(found))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dispatch", description=__doc__)
    parser.add_argument("--ranks", type=int, default=64, help="default: %(default)s")
    parser.add_argument("--tasks", type=int, default=50, help="per rank; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1, help="of each task; default: %(default)s")
    parser.add_argument("--out", type=Path, help=f"under your own launcher: where to write {_RESULT}")
    options = parser.parse_args(arguments)
    if options.out:
        run_job(
            options.out,
            JobOptions(threads=1),
            lambda driver: _sleep_on_all_ranks(driver, options.tasks, options.seconds),
        )
    try:
        found = measure(options.ranks, options.tasks, options.seconds)
    except MpiseqError as error:
        parser.exit(1, f"error: {error}\n")
    print(f"{table([found])}\n\nThe target is {TARGET:.0%}, for 64 ranks with 50 tasks of 1 s each.")
    return int(found.efficiency < TARGET)


if __name__ == "__main__":
    sys.exit(main())

"""`mpiseq blast --estimate`: searching a sample, to predict what the whole search takes."""

import argparse
import json
import time
from collections import deque
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from mpiseq.engine.driver import Driver
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import UsageError
from mpiseq.options import Chosen, Options, option
from mpiseq.pipelines.blast.request import BATCHES
from mpiseq.pipelines.blast.shared import GROUP, SearchPipeline
from mpiseq.system.files import publish
from mpiseq.tools.blast import estimate
from mpiseq.tools.blast.batching import Batch
from mpiseq.tools.blast.estimate import Model, Timing
from mpiseq.tools.blast.query import Query

FILE_NAME = "estimate.json"
VERSION = 1

_STAGE = "sample"
_SCALES = (1, 4, 16, 64)


def _price(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a price such as 0.04, not {text!r}")
    return float(text)


@dataclass(frozen=True)
class EstimateOptions(Options):
    heading, section = BATCHES, None
    estimate: bool = option("--estimate", default=False, help="only search a sample, and predict the time")
    price_per_core_hour: float | None = option(
        "--price-per-core-hour PRICE", type=_price, help="predict the cost too"
    )

    def check(self, chosen: Chosen) -> None:
        if self.price_per_core_hour is not None and not self.estimate:
            raise UsageError("--price-per-core-hour goes with --estimate.")


def run_estimate(chosen: Chosen, driver: Driver) -> None:
    job, price_per_core_hour = driver.job, chosen[EstimateOptions].price_per_core_hour
    plan = SearchPipeline(job, chosen)
    census, chunk = plan.inputs.census, plan.lengths.chunk
    probes, sample = [], list[list[Query]]()
    if job.world.is_root:
        probe, sample = job.threads.run(lambda: estimate.draw_sample(plan.stream(), census, chunk))
        probes = [[probe]]

    def search(batch: Batch) -> Timing:
        start = time.monotonic()
        with plan.search.run(batch) as found:
            deque(found.body, maxlen=0)
        return Timing(batch.letters, (time.monotonic() - start) * plan.threads)

    def timed(batches: list[list[Query]]) -> list[Timing]:
        def on_result(outcome: Outcome) -> None:
            timings.append(outcome.result)
            meter.advance(1, 1)

        timings: list[Timing] = []
        tasks = [Task(Key(GROUP, _STAGE, str(n)), Batch(n, 0, batch)) for n, batch in enumerate(batches)]
        driver.run_tasks(
            tasks,
            search,
            on_result,
            task_timeout=job.options.task_timeout,
            tasks_at_once=plan.processes_per_rank,
        )
        return timings

    with job.metered(_STAGE, 2 + len(sample), "batches") as meter:
        probed = timed(probes) + timed(probes)  # The first brings the database into memory.
        timings = timed(sample)
    if not job.world.is_root:
        return
    model = Model.fit(chunk, min(timing.core_seconds for timing in probed), timings)
    cores = plan.processes * plan.threads
    predictions = [model.predict(census, plan.lengths, cores * scale, plan.threads) for scale in _SCALES]
    found = {
        "format_version": VERSION,
        "queries": census.queries,
        "letters": census.letters,
        "sample": {
            "queries": sum(map(len, sample)),
            "letters": sum(timing.letters for timing in timings),
            "core_seconds": sum(timing.core_seconds for timing in timings),
        },
        "predictions": [
            {**row._asdict(), "cost": price_per_core_hour and row.core_hours * price_per_core_hour}
            for row in predictions
        ],
    }
    publish(job.out / FILE_NAME, json.dumps(found, indent=1).encode() + b"\n")
    job.progress.say(f"{_as_text(found)}\nDetails: {job.out / FILE_NAME}")


def _as_text(found: dict[str, Any]) -> str:
    has_cost = found["predictions"][0]["cost"] is not None
    lines = [
        f"Predicted from {found['sample']['queries']:,} of {found['queries']:,} queries, without the wait for "
        "nodes and the database:",
        f"{'cores':>8}{'wall time':>18}{'core-hours':>13}" + f"{'cost':>12}" * has_cost,
    ]
    for row in found["predictions"]:
        wall = str(timedelta(seconds=max(1, round(row["wall_seconds"]))))
        cost = f"{row['cost']:>12,.2f}" if has_cost else ""
        lines.append(f"{row['cores']:>8,}{wall:>18}{row['core_hours']:>13,.3f}{cost}")
    return "\n".join(lines)

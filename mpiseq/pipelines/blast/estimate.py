"""`mpiseq blast --estimate`: searching a sample, to predict what the whole search takes."""

import json
import time
from collections import deque
from datetime import timedelta
from typing import Any

from mpiseq.engine.job import Job
from mpiseq.engine.queue import tasks_per_rank
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.pipelines.blast import preparing
from mpiseq.pipelines.blast.pipeline import BlastOptions, tune
from mpiseq.pipelines.blast.search import GROUP
from mpiseq.system.files import publish
from mpiseq.tools.blast import estimate, queries
from mpiseq.tools.blast.batching import Batch
from mpiseq.tools.blast.estimate import Model, Timing

FILE_NAME = "estimate.json"
VERSION = 1

_STAGE = "sample"
_SCALES = (1, 4, 16, 64)


def run_estimate(job: Job, options: BlastOptions, price_per_core_hour: float | None) -> None:
    inputs, plan = tune(job, options, preparing.prepare(job, options.request))
    census, chunk = inputs.census, plan.lengths.chunk
    probes, sample = [], list[list[queries.Query]]()
    if job.world.is_root:
        probe, sample = job.threads.run(
            lambda: estimate.draw_sample(queries.stream(inputs.files), census, chunk)
        )
        probes = [[probe]]

    def search(batch: Batch) -> Timing:
        start = time.monotonic()
        with inputs.search.run(batch) as found:
            deque(found.body, maxlen=0)
        return Timing(batch.letters, (time.monotonic() - start) * plan.threads)

    def timed(batches: list[list[queries.Query]]) -> list[Timing]:
        def on_result(outcome: Outcome) -> None:
            timings.append(outcome.result)
            meter.advance(1, 1)

        timings: list[Timing] = []
        tasks = [Task(Key(GROUP, _STAGE, str(n)), Batch(n, 0, batch)) for n, batch in enumerate(batches)]
        job.run_tasks(tasks, search, on_result)
        return timings

    with job.stage(_STAGE, 2 + len(sample), "batches") as meter, tasks_per_rank(plan.processes_per_rank):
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

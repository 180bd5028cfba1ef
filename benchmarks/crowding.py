"""Holding the model to a run whose ranks outnumber this machine's cores."""

import os
from dataclasses import replace
from typing import Final

from benchmarks.model import Check, seconds_of, work_of
from benchmarks.runs import Run
from benchmarks.tables import markdown_table
from mpiseq.planning.costs import Costs, StageCost
from mpiseq.planning.model import Cluster, predict
from mpiseq.system import traffic

TOLERANCE: Final = 0.15
CALIBRATING_RANKS: Final = 2


def crowded(costs: Costs, ranks: int) -> Costs:
    """What ranks do side by side takes longer, as they share the cores. What one does alone does not."""
    slowdown = max(1, ranks / len(os.sched_getaffinity(0)))

    def slowed(cost: StageCost) -> StageCost:
        shared = cost.cpu_seconds - cost.serial_seconds
        return replace(
            cost,
            cpu_seconds=cost.serial_seconds + shared * slowdown,
            per_rank_seconds=cost.per_rank_seconds * slowdown,
        )

    return replace(costs, stages={name: slowed(cost) for name, cost in costs.stages.items()})


def compare(name: str, run: Run, costs: Costs, cluster: Cluster, index_bytes: int) -> tuple[str, bool]:
    """A table of each step's time, measured and modelled, and whether the whole is within the tolerance."""
    # A run's clock starts after the launch.
    cluster = replace(cluster, seconds_to_launch=0, rank_memory=cluster.rank_memory or run["memory"])
    prediction = predict(costs, replace(work_of(run), index_bytes=index_bytes), cluster)
    whole = Check(name, seconds_of(run), prediction.seconds)
    stages = {stage: timing["seconds"] for stage, timing in run["stages"].items()}
    stages["start"] = whole.measured - sum(stages.values())

    def on_link(stage: str) -> str:
        """By run.json, so without headers."""
        ways = (
            (traffic.INPUT_READ, traffic.OUT_READ, traffic.RECEIVED),
            (traffic.OUT_WRITTEN, traffic.SENT),
        )
        hosts = run["traffic"].get(stage, {}).values()
        sizes = [sum(host.get(route, 0) for route in way) for host in hosts for way in ways]
        return f"{max(sizes) / 1e6:.1f}" if sizes and cluster.nodes > 1 else ""

    rows = [[name, "measured s", "modelled s", "the model's limit", "MB on the busiest link"]]
    for step in prediction.steps:
        rows.append(
            [
                step.name,
                f"{stages.pop(step.name, 0):.1f}",
                f"{step.seconds:.1f}",
                step.limit,
                on_link(step.name),
            ]
        )
    rows += [[stage, f"{seconds:.1f}", "-", "", ""] for stage, seconds in stages.items()]
    rows.append(["all", f"{whole.measured:.1f}", f"{whole.modelled:.1f}", prediction.bottleneck, ""])
    verdict = f"The model is off by {whole.error:+.1%}. The target is {TOLERANCE:.0%}."
    return f"{markdown_table(rows)}\n\n{verdict}", abs(whole.error) <= TOLERANCE

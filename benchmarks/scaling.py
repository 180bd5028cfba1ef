"""Strong scaling: the same reads on more and more cores, with one rank on each.

On one host, a run is pinned to its cores. In a Slurm allocation, or with --hosts, the ranks spread over the nodes.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Final

from benchmarks import command
from benchmarks.contenders import CONTENDERS
from benchmarks.history import Run, grouped
from benchmarks.measuring import measure, prepare
from benchmarks.tables import TIME_HEADINGS, markdown_table, median_cell, time_cells
from benchmarks.trial import Trial
from mpiseq.errors import UsageError
from mpiseq.launch import allocation
from mpiseq.options import values

_MAIN_STAGES: Final = "align", "call"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.new_parser("scaling", __doc__)
    add = parser.add_argument
    add("--ranks", type=values.at_least(1), nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--hosts", metavar="A,B,...", help="as for mpiseq; all must see WORK and the reads")
    add("--only", nargs="+", choices=CONTENDERS, default=["haplotype"], help="default: haplotype")
    return command.run_and_report(parser.parse_args(arguments), _runs, _report)


def table(runs: Sequence[Run]) -> str:
    """Medians. Speed-up and efficiency are relative to a contender's fewest ranks."""
    rows = [
        ["contender", "ranks", *TIME_HEADINGS, "speed-up", "efficiency", "CPU s", "other stages", "no stage"]
    ]
    for name, own in grouped(runs, lambda run: run.contender).items():
        by_ranks = grouped(own, lambda run: run.cores)
        fewest = min(by_ranks)
        baseline = median(run.wall_seconds for run in by_ranks[fewest])
        for ranks, repeats in sorted(by_ranks.items()):
            seconds = [run.wall_seconds for run in repeats]
            speed_up = baseline / median(seconds)
            rows.append(
                [
                    name,
                    str(ranks),
                    *time_cells(seconds),
                    f"{speed_up:.2f}x",
                    f"{speed_up * fewest / ranks:.1%}",
                    median_cell((run.cpu_seconds for run in repeats), ".1f"),
                    median_cell(map(_share_of_other_stages, repeats), ".1%"),
                    median_cell(map(_share_of_no_stage, repeats), ".1%"),
                ]
            )
    return markdown_table(rows)


def _share_of_other_stages(run: Run) -> float | None:
    if not (cpu := run.stage_cpu_seconds):
        return None
    other = sum(seconds for name, seconds in cpu.items() if name not in _MAIN_STAGES)
    return other / (run.cpu_seconds or sum(cpu.values()))


def _share_of_no_stage(run: Run) -> float | None:
    """Starting, loading the index, and what lies between the stages."""
    return (
        1 - sum(run.stage_cpu_seconds.values()) / run.cpu_seconds if run.stages and run.cpu_seconds else None
    )


def _runs(options: argparse.Namespace) -> Iterator[Run]:
    mpiseq_options = options.mpiseq_args
    is_local = not options.hosts and not allocation.can_start_steps()
    if not is_local:
        if others := [name for name in options.only if not CONTENDERS[name].is_mpiseq or name == "killed"]:
            raise UsageError(f"{', '.join(others)} can run on one host only, outside a Slurm allocation")
        mpiseq_options += ("--threads", "1", *(["--hosts", options.hosts] if options.hosts else []))
    elif max(options.ranks) > (available := len(os.sched_getaffinity(0))):
        raise UsageError(f"this host has {available} cores; use fewer --ranks, --hosts or a Slurm allocation")

    workload = command.workload_of(options)
    prepare(options.only, workload.sample)
    for ranks in options.ranks * options.repeats:
        for name in options.only:
            out = options.work / "results" / name
            yield measure(name, Trial(workload, ranks, out, mpiseq_options, is_local))


def _report(runs: Sequence[Run], _: Path) -> str:
    shares = (
        "The last two are shares of CPU time: in stages other than align and call, and outside any stage."
    )
    return f"{runs[0].workload}, medians.\n{shares}\n\n{table(runs)}"


if __name__ == "__main__":
    sys.exit(main())

"""The CPU time of calling alone: bcftools as it comes, and each of mpiseq's built-in callers.

mpiseq calls a region and compresses it in one task. A caller's time is that stage's, less that of a job that only
compresses.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Final

from benchmarks import command, hand
from benchmarks.history import Run, grouped
from benchmarks.measuring import cpu_seconds_of_children, measure, prepare
from benchmarks.tables import markdown_table
from benchmarks.trial import Trial

_PLAIN: Final = "bcftools mpileup, bcftools call"
_NO_CALLER: Final = "align-sorted"
_CALLERS: Final = {"mpiseq": "--caller bcftools", "haplotype-only": "--caller haplotype"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.new_parser("calling", __doc__)
    parser.add_argument("--cores", type=command.local_cores, default="2", metavar="N", help="default: 2")
    return command.run_and_report(parser.parse_args(arguments), _runs, _report)


def table(runs: Sequence[Run]) -> str:
    results = grouped(runs, lambda run: run.contender)
    compressing = median(run.stage_cpu_seconds["compress"] for run in results[_NO_CALLER])
    seconds = {_PLAIN: median(run.cpu_seconds or 0 for run in results[_PLAIN])}
    for name, label in _CALLERS.items():
        seconds[label] = median(map(_calling_seconds, results[name])) - compressing
    rows = [[label, f"{cpu:.1f}", f"{cpu / seconds[_PLAIN]:.1%}"] for label, cpu in seconds.items()]
    return markdown_table([["caller", "CPU s", "of bcftools"], *rows])


def _calling_seconds(run: Run) -> float:
    """The count stage is where the haplotype caller learns the library."""
    return run.stage_cpu_seconds["call"] + run.stage_cpu_seconds.get("count", 0)


def _runs(options: argparse.Namespace) -> Iterator[Run]:
    workload = command.workload_of(options)
    prepare([_NO_CALLER, *_CALLERS], workload.sample)
    trial = Trial(workload, options.cores, options.work / "results" / "calling", options.mpiseq_args)
    for _ in range(options.repeats):
        for name in *_CALLERS, _NO_CALLER:
            yield measure(name, trial)
        before = cpu_seconds_of_children()
        hand.call_with_bcftools(trial)
        seconds = cpu_seconds_of_children() - before
        yield Run(_PLAIN, workload.description, options.cores, wall_seconds=0, cpu_seconds=seconds)


def _report(runs: Sequence[Run], _: Path) -> str:
    return f"{runs[0].workload}, medians.\n\n{table(runs)}"


if __name__ == "__main__":
    sys.exit(main())

"""How time, memory and disk grow from the standard workload to ten times as many reads."""

import argparse
import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Final

from benchmarks import command
from benchmarks.history import Peaks, Run, grouped
from benchmarks.measuring import measure, prepare
from benchmarks.processes import disk_held, rank_memory, ranks_under
from benchmarks.tables import TIME_HEADINGS, markdown_table, median_cell, time_cells
from benchmarks.trial import Trial
from mpiseq.options import values
from mpiseq.tools.aligners import DEFAULT_ALIGNER, aligner_class

_CONTENDER: Final = "haplotype"
_SECONDS_BETWEEN_LOOKS: Final = 0.01


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.new_parser("growth", __doc__, own_reads=False)
    add = parser.add_argument
    add("--cores", type=command.local_cores, default="2", metavar="N", help="default: %(default)s")
    add("--times", type=values.at_least(2), default=10, metavar="N", help="the span; default: %(default)s")
    add("--memory", default="1G", metavar="SIZE", help="mpiseq's; default: %(default)s")
    return command.run_and_report(parser.parse_args(arguments), _runs, _report)


def time_table(runs: Sequence[Run]) -> str:
    results = grouped(runs, lambda run: run.workload)
    baseline = median(run.wall_seconds for run in results[runs[0].workload])
    rows = [["workload", *TIME_HEADINGS, "time ratio", "CPU s", "SNP F1", "indel F1"]]
    for workload, repeats in results.items():
        seconds = [run.wall_seconds for run in repeats]
        rows.append(
            [
                workload,
                *time_cells(seconds),
                f"{median(seconds) / baseline:.2f}x",
                median_cell((run.cpu_seconds for run in repeats), ".1f"),
                median_cell((run.snp_f1 for run in repeats), ".4f"),
                median_cell((run.indel_f1 for run in repeats), ".4f"),
            ]
        )
    return markdown_table(rows)


def peak_table(runs: Sequence[Run]) -> str:
    """Sizes are in MiB. The resident peak is the kernel's, over all runs of a workload."""
    rows = [["workload", "private", "--memory", "resident", "index", "input", "disk", "disk per input byte"]]
    for workload, repeats in grouped(runs, lambda run: run.workload).items():
        resident = max(
            rank["peak_memory"] for run in repeats for stage in run.stages.values() for rank in stage["ranks"]
        )
        for peaks in (run.peaks for run in repeats if run.peaks):
            memory = peaks.private_memory, peaks.memory_option, resident, peaks.index_memory
            sizes = (f"{size / 2**20:,.0f}" for size in (*memory, peaks.input_size, peaks.disk))
            rows.append([workload, *sizes, f"{peaks.disk / peaks.input_size:.2f}"])
    return markdown_table(rows)


def _watched(trial: Trial) -> Run:
    """Everything that the job writes goes under the parent of its OUT."""
    folder, ended = trial.out.parent, threading.Event()

    def watch() -> tuple[int, int]:
        memory = disk = 0
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            memory = max([memory, *map(rank_memory, ranks_under(os.getpid()).values())])
            disk = max(disk, disk_held(folder, os.getpid()))
        return memory, disk

    # The last run's outputs would count, and so its folder goes first.
    shutil.rmtree(folder)
    with ThreadPoolExecutor(1) as thread:
        watcher = thread.submit(watch)
        try:
            run = measure(_CONTENDER, trial)
        finally:
            ended.set()
    memory, disk = watcher.result()
    bases = sum(contig.length for contig in trial.workload.contigs)
    peaks = Peaks(
        private_memory=memory,
        memory_option=json.loads((trial.out / "run.json").read_bytes())["memory"],
        index_memory=aligner_class(DEFAULT_ALIGNER).index_memory(bases),
        disk=disk,
        input_size=sum(path.stat().st_size for path in trial.workload.sample.reads),
    )
    return run._replace(peaks=peaks)


def _runs(options: argparse.Namespace) -> Iterator[Run]:
    workloads = [command.workload_of(options, times) for times in (1, options.times)]
    prepare([_CONTENDER], workloads[0].sample)
    folder = options.work / "results" / "growth"
    arguments = "--memory", options.memory, "--scratch", str(folder / "scratch"), *options.mpiseq_args
    trials = [Trial(workload, options.cores, folder / "out", arguments) for workload in workloads]
    for trial in trials * options.repeats:
        yield measure(_CONTENDER, trial)
    yield from map(_watched, trials)


def _report(runs: Sequence[Run], _: Path) -> str:
    times = time_table([run for run in runs if not run.peaks])
    peaks = "Peaks in MiB: a rank's private memory with its children's, and its resident size with the index."
    return f"{_CONTENDER}, {runs[0].cores} cores, medians.\n\n{times}\n\n{peaks}\n\n{peak_table(runs)}"


if __name__ == "__main__":
    sys.exit(main())

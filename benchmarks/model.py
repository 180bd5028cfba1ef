"""Calibrate the model on one run, check it against others, and predict a 50x human genome."""

import argparse
import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks import dispatch, runs
from benchmarks.calibration import costs_of, save_default_costs
from benchmarks.runs import TENFOLD_SPAN, Run
from benchmarks.tables import markdown_table
from benchmarks.workload import STANDARD_SPAN
from mpiseq.errors import MpiseqError, UsageError
from mpiseq.formats.fastq.shared import SMALLEST_FILE_BYTES
from mpiseq.options import values
from mpiseq.planning import model
from mpiseq.planning.costs import Costs, default_costs
from mpiseq.planning.model import Cluster, Work, predict
from mpiseq.reference import IndexKind
from mpiseq.system.children import run_tool

TOLERANCE: Final = 0.1
_HUMAN_LENGTH: Final = 3_100_000_000
_GENOME: Final = Work(
    50 * _HUMAN_LENGTH,
    1,
    IndexKind.BWA_MEM2.memory(_HUMAN_LENGTH),
    reference_bases=_HUMAN_LENGTH,
    called_bases=_HUMAN_LENGTH,
)
_INPUTS: Final = {
    "one gzip pair": replace(_GENOME, can_share_reading=True),
    "one pair of pipes": _GENOME,
    "pre-split chunks": replace(_GENOME, lanes=None),
}
_CORES: Final = (1, 4, 24, 64, 128, 256, 354, 512, 1024)
_THREADS: Final = 4
_HALVADES_CORES: Final = 354
_HALVADE: Final = ["Halvade, as published", "159.0", "", "92.1%", "90.0", ""]


class Check(NamedTuple):
    name: str
    measured: float
    modelled: float

    @property
    def error(self) -> float:
        return self.modelled / self.measured - 1


def work_of(run: Run) -> Work:
    """A run.json without the reference's length is taken to be on the reference of the costs."""
    own, lanes = costs_of(run), sum(sample["read_groups"] for sample in run["samples"].values())
    return Work(
        own.bases,
        lanes=lanes,
        index_bytes=IndexKind.BWA_MEM2.memory(own.reference_bases),
        reference_bases=own.reference_bases,
        called_bases=own.calling.called_bases,
        known_sites_bytes=own.known_sites_bytes,
        is_gvcf=own.calling.is_gvcf,
        can_share_reading=own.input_bytes >= 2 * lanes * SMALLEST_FILE_BYTES,
    )


def seconds_of(run: Run) -> float:
    """Without fetching files and building the index."""
    return float(run["seconds"] - sum(run.get("step_seconds", {}).values()))


def check_run(costs: Costs, run: Run) -> Check:
    ranks, threads, bases = run["ranks"], run["threads"], runs.bases_of(run)
    cluster = Cluster(ranks * threads, len(set(run["hosts"])), threads, rank_memory=run["memory"])
    if cluster.nodes == 1:
        cluster = Cluster.one_machine(ranks, threads, run["memory"])
    # A run's clock starts after the launch.
    modelled = predict(costs, work_of(run), replace(cluster, seconds_to_launch=0)).seconds
    return Check(
        f"{bases / 1e6:,.0f} Mbases, {ranks} x {threads} (ranks x threads)", seconds_of(run), modelled
    )


def check_sleep(found: dispatch.Dispatching) -> Check:
    name = f"{found.tasks:,} sleeps of {found.task_seconds:g} s on {found.ranks} ranks"
    return Check(name, found.seconds, model.queue_seconds(found.tasks, found.task_seconds, found.ranks))


def check_table(checks: Sequence[Check]) -> str:
    rows = [[c.name, f"{c.measured:.1f}", f"{c.modelled:.1f}", f"{c.error:+.1%}"] for c in checks]
    return markdown_table([["run", "measured s", "modelled s", "error"], *rows])


def depth_table(costs: Costs, run: Run, depth: float) -> str:
    """The calibrating run, and the same job on the same machine at another depth."""
    own, cluster = work_of(run), Cluster.one_machine(run["ranks"], run["threads"], run["memory"])

    def row(name: str, seconds: float, cpu_seconds: float, peak: float, results: float) -> list[str]:
        hours = (f"{value / 3600:,.2f}" for value in (seconds, cpu_seconds))
        return [name, *hours, *(f"{size / 1e9:,.1f}" for size in (peak, results))]

    measured = seconds_of(run), runs.cpu_seconds_of(run), run["peak_out_bytes"], costs.output_bytes
    rows = [row(f"Measured: {own.bases / own.reference_bases:.2g}x", *measured)]
    for work in (own, replace(own, bases=depth * own.reference_bases)):
        found, disk = predict(costs, work, cluster), model.disk_use(costs, work)
        name = f"Modelled: {work.bases / work.reference_bases:.2g}x"
        rows.append(row(name, found.seconds, found.cpu_seconds, disk.peak, disk.results))
    return markdown_table([[f"{cluster.cores} cores", "hours", "core-hours", "peak GB", "results GB"], *rows])


def predict_genome(costs: Costs, work: Work, cores: int, options: argparse.Namespace) -> model.Prediction:
    cluster = Cluster(
        cores,
        nodes=-(-cores // options.node_cores),
        threads=min(_THREADS, cores),
        disk_bytes_per_second=options.disk * 1e9,
        link_bytes_per_second=options.network * 1e9 / 8,
        rank_memory=options.memory,
        has_scratch=options.scratch,
    )
    return predict(costs, work, cluster)


def genome_tables(costs: Costs, split_seconds: float | None, options: argparse.Namespace) -> Iterator[str]:
    def cells(work: Work, cores: int) -> list[str]:
        """Halvade's efficiency is relative to its run on one node."""
        found, on_one_node = (
            predict_genome(costs, work, count, options) for count in (cores, options.node_cores)
        )
        relative = on_one_node.seconds * on_one_node.cores / (found.seconds * cores)
        return [f"{found.seconds / 60:,.1f}", f"{found.efficiency:.1%}", f"{relative:.1%}", found.bottleneck]

    yield (
        f"MODELLED, not measured: a 50x human genome, with {options.disk:g} GB/s of shared disk, nodes of "
        f"{options.node_cores} cores and {options.network:g} Gbit/s, and {options.memory / 2**30:g} GiB for each rank."
    )
    headings, pair = ["minutes", "efficiency", "relative to one node"], _INPUTS["one gzip pair"]
    rows = [[f"{_HALVADES_CORES} cores", *headings, "minutes to split", "first bottleneck"], _HALVADE]
    slower = {f"one gzip pair, aligning {options.slower:g}x slower": replace(pair, aligning=options.slower)}
    for name, work in (_INPUTS | slower).items():
        *figures, bottleneck = cells(work, _HALVADES_CORES)
        splitting = "" if work.lanes or split_seconds is None else f"{split_seconds / 60:.1f}"
        rows.append([f"Modelled: {name}", *figures, splitting, bottleneck])
    yield markdown_table(rows)
    for cores in (_HALVADES_CORES, _CORES[-1]):
        steps = predict_genome(costs, pair, cores, options).steps
        rows = [[step.name, f"{step.seconds:.1f}", f"{step.cpu_seconds:,.0f}", step.limit] for step in steps]
        yield markdown_table(
            [[f"Modelled: one gzip pair, {cores:,} cores", "wall s", "CPU s", "limit"], *rows]
        )
    rows = [[f"{cores:,}", *cells(pair, cores)] for cores in _CORES]
    yield markdown_table([["Modelled: one gzip pair, cores", *headings, "first bottleneck"], *rows])


def _seconds_to_split_a_genome(costs: Costs, options: argparse.Namespace) -> float | None:
    """On one node, from the CPU time of splitting the standard workload. None without that workload."""
    try:
        sample = runs.sample_of(options.work, STANDARD_SPAN)
    except UsageError:
        return None
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run_tool(
            [*runs.MPISEQ, "split", "-1", sample.reads_1, "-2", sample.reads_2, "-o", Path(folder, "split")]
        )
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    share = runs.input_bytes_of(sample) / costs.input_bytes
    return (_GENOME.bases / costs.bases) * max(
        cpu / share / options.node_cores,
        model.reading_seconds(costs, _GENOME),
        costs.input_bytes / (options.network * 1e9 / 8),
    )


def _report(options: argparse.Namespace) -> bool:
    if options.saved:
        print(*genome_tables(default_costs(options.caller), None, options), sep="\n\n")
        return True
    calibration = (
        runs.read_run(options.calibrate)
        if options.calibrate
        else runs.kept_or_new_run(options, TENFOLD_SPAN, 2)
    )
    costs = costs_of(calibration)
    if options.save:
        save_default_costs(calibration["options"]["caller"]["name"], costs)
    if options.check is None:
        sizes = [(STANDARD_SPAN, 1), (STANDARD_SPAN, 2), *([(TENFOLD_SPAN, 1)] if options.long else [])]
        others = [runs.kept_or_new_run(options, *size) for size in sizes]
    else:
        others = list(map(runs.read_run, options.check))
    checks = [check_run(costs, run) for run in others if run != calibration]
    sleeps = [dispatch.measure(64, 50, seconds) for seconds in options.sleep]
    checks += map(check_sleep, sleeps)

    own = check_run(costs, calibration)
    print(f"Calibrated on {own.name}, which is no check. The model is off by {own.error:+.1%} on it.\n")
    if costs.reference_bases:
        print(depth_table(costs, calibration, options.depth), end="\n\n")
    print(*[dispatch.table(sleeps)] * bool(sleeps), check_table(checks), sep="\n\n", end="\n\n")
    print(*genome_tables(costs, _seconds_to_split_a_genome(costs, options), options), sep="\n\n")
    return all(abs(check.error) <= TOLERANCE for check in checks)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model", description=__doc__)
    runs.add_arguments(parser)
    add = parser.add_argument
    add("--saved", action="store_true", help="only predict the genome, from the costs that `submit` uses")
    add("--calibrate", type=Path, metavar="OUT", help="a finished run; default: the tenfold one on 2 ranks")
    add("--check", type=Path, nargs="*", metavar="OUT", help="default: the standard one on 1 and 2 ranks")
    add("--long", action="store_true", help="also check the tenfold workload on 1 rank")
    add("--sleep", type=float, nargs="*", default=[1, 0.25], metavar="S", help="task lengths on 64 ranks")
    add("--save", action="store_true", help="make these costs the ones that `submit` and `--dry-run` use")
    add("--depth", type=float, default=30, metavar="X", help="to scale the run to; default: %(default)s")
    add("--disk", type=float, default=5, metavar="GB/S", help="default: %(default)s")
    add("--network", type=float, default=10, metavar="GBIT/S", help="per node; default: %(default)s")
    add("--node-cores", type=int, default=24, metavar="N", help="default: %(default)s")
    add(
        "--memory", type=values.memory_size, default="4G", help="of a rank of 4 threads; default: %(default)s"
    )
    add("--scratch", action="store_true", help="the nodes have disks of their own")
    add("--slower", type=float, default=3, metavar="X", help="a what-if for aligning; default: %(default)s")
    try:
        if _report(parser.parse_args(arguments)):
            return 0
    except (MpiseqError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
    print(f"\nThe model missed a run by more than {TOLERANCE:.0%}.")
    return 1


if __name__ == "__main__":
    sys.exit(main())

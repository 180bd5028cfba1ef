"""Finished runs of the standard and tenfold workloads: those that are given or kept, or else new ones."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any, Final

from benchmarks.measuring import pinned
from benchmarks.workload import STANDARD_SPAN
from mpiseq.errors import UsageError
from mpiseq.simulation.sample import SimulatedSample
from mpiseq.system.children import run_tool

TENFOLD_SPAN: Final = 10 * STANDARD_SPAN
MPISEQ: Final = (sys.executable, "-m", "mpiseq")
Run = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work", type=Path, default="benchmark-work", help="where benchmarks.standard left its workloads"
    )
    parser.add_argument("--caller", default="haplotype", help="default: %(default)s")
    parser.add_argument("--again", action="store_true", help="do not reuse the runs kept in WORK/runs")


def read_run(path: Path) -> Run:
    """From run.json, or the OUT that holds it."""
    run: Run = json.loads((path / "run.json" if path.is_dir() else path).read_bytes())
    return run


def sample_of(work: Path, span: int) -> SimulatedSample:
    sample = SimulatedSample.in_folder(work / f"span-{span}", work / "ref.fa")
    if not sample.reads_1.exists():
        raise UsageError(f"{sample.reads_1} is missing. Run benchmarks.standard --work {work} --span {span}.")
    return sample


def kept_or_new_run(options: argparse.Namespace, span: int, ranks: int) -> Run:
    """With recalibration, on as many cores as ranks. Only its run.json is kept."""
    out = options.work / "runs" / f"{options.caller}-{span}-{ranks}"
    kept = out.with_suffix(".json")
    if options.again or not kept.exists():
        sample = sample_of(options.work, span)
        print(f"Running {span:,} bases at 30x on {ranks} of the cores", file=sys.stderr)
        run_tool([*MPISEQ, "index", sample.reference])
        with pinned(ranks):
            reads = ["-1", sample.reads_1, "-2", sample.reads_2, "--known-sites", sample.known_sites]
            how = ["-n", ranks, "--threads", 1, "--caller", options.caller, "--restart"]
            run_tool([*MPISEQ, "run", *map(str, ["-r", sample.reference, *reads, *how, "-o", out])])
        (out / "run.json").replace(kept)
        shutil.rmtree(out)
    return read_run(kept)


def bases_of(run: Run) -> int:
    return sum(sample["counts"]["bases"] for sample in run["samples"].values())


def cpu_seconds_of(run: Run) -> float:
    return float(sum(rank["cpu_seconds"] for stage in run["stages"].values() for rank in stage["ranks"]))

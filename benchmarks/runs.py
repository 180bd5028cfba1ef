"""Finished runs of the standard and tenfold workloads: those that are given or kept, or else new ones."""

import argparse
import json
import shutil
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

from benchmarks.measuring import pinned
from benchmarks.workload import STANDARD_SPAN, SYNTHETIC_LENGTH
from mpiseq.errors import MpiseqError, UsageError
from mpiseq.options import values
from mpiseq.simulation.sample import SimulatedSample
from mpiseq.system.children import run_tool

TENFOLD_SPAN: Final = 10 * STANDARD_SPAN
MPISEQ: Final = (sys.executable, "-m", "mpiseq")
SAMPLE: Final = "S"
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
            run_tool(germline_job(sample, out, ranks, options.caller))
        (out / "run.json").replace(kept)
        shutil.rmtree(out)
    return read_run(kept)


def input_bytes_of(sample: SimulatedSample) -> int:
    return sample.reads_1.stat().st_size + sample.reads_2.stat().st_size


def inputs_of(sample: SimulatedSample) -> list[str]:
    files = {
        "-r": sample.reference,
        "-1": sample.reads_1,
        "-2": sample.reads_2,
        "--known-sites": sample.known_sites,
    }
    return ["--sample", SAMPLE, *(str(word) for pair in files.items() for word in pair)]


def germline_job(sample: SimulatedSample, out: Path, ranks: int, caller: str = "haplotype") -> list[str]:
    """With recalibration, on ranks of one thread."""
    how = ["-n", str(ranks), "--threads", "1", "--caller", caller, "--restart"]
    return [*MPISEQ, "run", *inputs_of(sample), *how, "-o", str(out)]


def bases_of(run: Run) -> int:
    return sum(sample["counts"]["bases"] for sample in run["samples"].values())


def cpu_seconds_of(run: Run) -> float:
    return float(sum(rank["cpu_seconds"] for stage in run["stages"].values() for rank in stage["ranks"]))


def synthetic_parser(name: str, description: str, ranks: int) -> argparse.ArgumentParser:
    """For a benchmark on 30x of a random genome."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    add = parser.add_argument
    add("--work", type=Path, default="benchmark-work", metavar="DIR", help="default: %(default)s")
    add("--length", type=values.bases, default=SYNTHETIC_LENGTH, metavar="BP", help="default: %(default)s")
    add("--ranks", type=values.at_least(1), default=ranks, metavar="N", help="default: %(default)s")
    add("--mpiseq-args", type=values.words, default=(), metavar="'...'", help="more options for mpiseq")
    return parser


def report(parser: argparse.ArgumentParser, findings: Iterable[tuple[str, bool]]) -> int:
    """Print each as it comes. The exit status is 1 unless all meet their targets."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # So that temporary folders are removed.
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    status = 0
    try:
        for text, meets_target in findings:
            print(text, end="\n\n", flush=True)
            status |= not meets_target
    except (MpiseqError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
    return status

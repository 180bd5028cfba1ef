"""Benchmarks on a synthetic genome of a human's size and shape. Each step keeps what is done."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.command import local_cores
from benchmarks.human.checks import CHECKS, check
from benchmarks.human.figures import Notebook
from benchmarks.human.genome import Genome
from benchmarks.human.indexing import index
from benchmarks.human.job import Job, run
from benchmarks.human.layout import FULL_BASES, MIN_BASES
from benchmarks.human.peer import peer
from benchmarks.human.reads import ReadSet
from benchmarks.human.workload import PARTS, make
from mpiseq.errors import MpiseqError, UsageError
from mpiseq.options import values


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        genome = Genome.in_folder(options.work.absolute(), options.bases)
        report, is_well = _step(options, genome)
    except (MpiseqError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, MpiseqError) else 1
    print(f"A synthetic, human-shaped genome of {genome.bases:,} bases\n\n{report}")
    return 0 if is_well else 1


def _step(options: argparse.Namespace, genome: Genome) -> tuple[str, bool]:
    notebook = Notebook(genome.work, options.again)
    reads = ReadSet(genome, options.depth, options.deep_depth, options.pairs)
    job = Job(reads, options.cores, options.mpiseq_args)
    match options.step:
        case "make":
            if not (data := os.environ.get("MPISEQ_TEST_DATA")):
                raise UsageError("set MPISEQ_TEST_DATA to the test data folder")
            return make(
                reads, Path(data, "human-chr20"), options.workers, notebook, tuple(options.only)
            ), True
        case "index":
            return index(genome, options.cores, options.memory, options.peer, notebook), True
        case "run":
            return run(job, options.killed or bool(options.kill_after), options.kill_after, notebook), True
        case "check":
            return check(job, options.only, notebook)
    return peer(job, notebook), True


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--work", type=Path, default="human-work", metavar="DIR", help="default: %(default)s")
    add("--bases", type=_bases, metavar="N", help=f"as in 500e6; default: WORK's, or {FULL_BASES:,}")
    add("--depth", type=_positive, default=3, metavar="X", help="over the genome; default: %(default)s")
    add("--deep-depth", type=_positive, default=30, metavar="X", help="over the real stretches; default: 30")
    add("--pairs", type=_count, metavar="N", help="scale both depths to make this many, as in 3e6")
    add("--cores", type=local_cores, default=min(2, _all_cores()), metavar="N", help="default: %(default)s")
    add("--mpiseq-args", type=values.words, default=(), metavar="'...'", help="more options for mpiseq run")
    add("--again", action="store_true", help="do not keep what this step did before")

    parser = argparse.ArgumentParser(prog="python -m benchmarks.human", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)

    def step(name: str, summary: str) -> argparse.ArgumentParser:
        return steps.add_parser(name, parents=[common], help=summary, description=summary)

    add = step("make", "generate the reference, truth, known sites and reads").add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--workers", type=values.at_least(1), default=_all_cores(), metavar="N", help="default: all cores")
    add = step("index", "time the building of the index").add_argument
    add("--memory", default="12G", metavar="SIZE", help="default: %(default)s")
    add("--peer", action="store_true", help="also time minibwa, and mpiseq on one thread")
    add = step("run", "time the whole job, with recalibration and a gVCF").add_argument
    add("--killed", action="store_true", help="into another folder, and kill a rank partway")
    add("--kill-after", type=_positive, metavar="SECONDS", help="default: half the undisturbed job's time")
    add = step("check", "compare, validate and score the outputs").add_argument
    add("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    step("peer", "time the job against minibwa, samtools and bcftools")
    return parser


def _all_cores() -> int:
    return len(os.sched_getaffinity(0))


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is not a number above 0")


def _count(text: str) -> int:
    return math.ceil(_positive(text))


def _bases(text: str) -> int:
    if not MIN_BASES <= _count(text) <= FULL_BASES:
        raise argparse.ArgumentTypeError(f"the genome may have from {MIN_BASES:,} to {FULL_BASES:,} bases")
    return _count(text)


if __name__ == "__main__":
    sys.exit(main())

"""What the timed benchmarks share: their options, and the way from runs to a table."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks import history
from benchmarks.history import Run
from benchmarks.workload import MIN_SPAN, STANDARD_SPAN, Sample, Workload, build_workload, own_workload
from mpiseq.errors import MpiseqError, UsageError
from mpiseq.options import values


def new_parser(benchmark: str, description: str | None, *, own_reads: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{benchmark}", description=description)
    parser.set_defaults(benchmark=benchmark, reads=None, known_sites=None, truth=None, confident=None)
    add = parser.add_argument
    add("--work", type=_absolute, default="benchmark-work", metavar="DIR", help="default: %(default)s")
    add("--repeats", type=values.at_least(1), default=3, metavar="N", help="default: %(default)s")
    add(
        "--show",
        nargs="?",
        const="",
        metavar="FILE",
        help="run nothing, and print the table of a file in WORK/history; default: the latest",
    )
    add(
        "--mpiseq-args",
        type=values.words,
        default=(),
        metavar="'...'",
        help="more options for mpiseq, as in --mpiseq-args='--memory 4G'",
    )
    add("--reference", type=_file, metavar="FASTA", help="default: $MPISEQ_TEST_DATA/human-chr20/ref.fa.gz")

    add = parser.add_argument_group("simulated reads").add_argument
    add("--variants", type=_file, metavar="VCF", help="default: NA12878's, or random with --reference")
    add("--span", type=values.at_least(MIN_SPAN), metavar="BP", help=f"default: {STANDARD_SPAN}")
    if own_reads:
        add = parser.add_argument_group("your own reads, instead").add_argument
        add("--reads", type=_file, nargs=2, metavar=("R1", "R2"), help="pairs in FASTQ, plain or gzip")
        add("--known-sites", type=_file, metavar="VCF", help="for the contenders that recalibrate")
        add("--truth", type=_file, metavar="VCF", help="to score the calls against")
        add("--confident", type=_file, metavar="BED", help="where the truth holds")
    return parser


def local_cores(text: str) -> int:
    cores, available = values.at_least(1)(text), len(os.sched_getaffinity(0))
    if cores > available:
        raise argparse.ArgumentTypeError(f"this process may use only {available} cores, not {cores}")
    return cores


def workload_of(options: argparse.Namespace, times: int = 1) -> Workload:
    """`times` multiplies the simulated span."""
    if bool(options.truth) != bool(options.confident):
        raise UsageError("--truth and --confident go together")
    if options.reads:
        if options.variants or options.span or not options.reference:
            raise UsageError("--reads needs --reference, and does not go with --variants or --span")
        first, second = options.reads
        sample = Sample(
            options.reference, first, second, options.known_sites, options.truth, options.confident
        )
        return own_workload(options.work, sample)
    if options.known_sites or options.truth:
        raise UsageError("--known-sites and --truth need --reads; simulated reads come with their own")

    reference, variants = options.reference, options.variants
    if not reference:
        if not (data := os.environ.get("MPISEQ_TEST_DATA")):
            raise UsageError("give --reference, or set MPISEQ_TEST_DATA to the test data folder")
        reference = Path(data, "human-chr20", "ref.fa.gz")
        variants = variants or reference.with_name("na12878.vcf.gz")
    print(f"Preparing the workload in {options.work}", file=sys.stderr)
    return build_workload(options.work, reference, variants, times * (options.span or STANDARD_SPAN))


def run_and_report(
    options: argparse.Namespace,
    runs: Callable[[argparse.Namespace], Iterable[Run]],
    report: Callable[[Sequence[Run], Path], str],
) -> int:
    """Each run is saved as it ends, and the report is made from what was saved."""
    try:
        if options.show is None:
            path = history.new_file(options.work, options.benchmark)
            for run in runs(options):
                history.append(path, run)
        else:
            path = Path(options.show or history.latest_file(options.work, options.benchmark))
        print(f"Results: {path}", file=sys.stderr)
        print(report(history.read(path), path))
    except (MpiseqError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, MpiseqError) else 1
    return 0


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return _absolute(text)

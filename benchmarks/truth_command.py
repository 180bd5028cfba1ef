"""What the benchmarks that score calls share: their options, and how they end."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from benchmarks.truth_sets import DEFAULT_SPAN, MAX_SPAN
from benchmarks.workload import MIN_SPAN
from mpiseq.errors import MpiseqError
from mpiseq.options.values import bases


def new_parser(benchmark: str, description: str | None) -> argparse.ArgumentParser:
    """All have one default for --work, so that they share indexes and alignments."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{benchmark}", description=description)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the test data; default: $MPISEQ_TEST_DATA")
    parser.add_argument(
        "--work",
        type=Path,
        default="benchmark-work/accuracy",
        metavar="DIR",
        help="keeps alignments, calls and results; default: %(default)s",
    )
    return parser


def add_sets(parser: argparse.ArgumentParser, choices: Collection[str], default: Sequence[str]) -> None:
    parser.add_argument(
        "--sets",
        nargs="+",
        choices=choices,
        default=default,
        metavar="SET",
        help=f"of {', '.join(choices)}; default: {', '.join(default)}",
    )
    parser.add_argument(
        "--span",
        type=bases,
        default=DEFAULT_SPAN,
        metavar="BP",
        help="of a simulated set, halved at 60x; default: %(default)s",
    )


def add_callers(parser: argparse.ArgumentParser) -> None:
    callers = ["freebayes", "haplotype"]
    parser.add_argument("--callers", nargs="+", choices=callers, default=callers, help="default: both")


def parse(parser: argparse.ArgumentParser, arguments: Sequence[str] | None) -> argparse.Namespace:
    options = parser.parse_args(arguments)
    if "span" in options and not MIN_SPAN <= options.span <= MAX_SPAN:
        parser.error(f"--span must be from {MIN_SPAN} to {MAX_SPAN}")
    if not (data := options.data or os.environ.get("MPISEQ_TEST_DATA")):
        parser.error("give --data, or set MPISEQ_TEST_DATA to the test data folder")
    options.data, options.work = Path(data).absolute(), options.work.absolute()
    return options


def run(report: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> int:
    try:
        report(options)
    except (MpiseqError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, MpiseqError) else 1
    return 0

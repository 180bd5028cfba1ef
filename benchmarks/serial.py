"""The work that only one rank can do, at two sizes: what is fixed, and what grows with the data."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks import runs
from benchmarks.runs import Run
from benchmarks.tables import markdown_table
from benchmarks.workload import STANDARD_SPAN
from mpiseq.errors import MpiseqError, UsageError
from mpiseq.system import accounts

TARGET: Final = 0.001
STREAM_ACCOUNTS: Final = (accounts.INFLATING, accounts.CUTTING, accounts.SENDING)


class Line(NamedTuple):
    """CPU time in two runs, the second with `ratio` times the data."""

    small: float
    large: float
    ratio: float

    @property
    def growing(self) -> float:
        """In the larger run."""
        return (self.large - self.small) * self.ratio / (self.ratio - 1)

    @property
    def fixed(self) -> float:
        return self.large - self.growing


def lines(small: Run, large: Run) -> dict[str, Line]:
    """Each step, then their `total`, the input `stream`, and `all` the stages' CPU time."""
    ratio = runs.bases_of(large) / runs.bases_of(small)
    if ratio < 2:
        raise UsageError("the second run must have at least twice the bases of the first.")

    def figures(run: Run) -> dict[str, float]:
        steps, readers = run["serial_seconds"], run["stages"]["align"]["ranks"]
        stream = sum(rank["cpu_accounts"].get(account, 0) for rank in readers for account in STREAM_ACCOUNTS)
        return {**steps, "total": sum(steps.values()), "stream": stream, "all": runs.cpu_seconds_of(run)}

    before = figures(small)
    return {name: Line(before.get(name, 0), seconds, ratio) for name, seconds in figures(large).items()}


def growing_share(found: Mapping[str, Line]) -> float:
    """Noise must not cancel growth: a step that shrank counts as zero.

    The first step, which ends before any read is read, is left out. Its noise alone is a third of the target.
    """
    steps = [line for name, line in found.items() if name not in ("total", "stream", "all")]
    return sum(max(0, line.growing) for line in steps[1:]) / found["all"].growing


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serial", description=__doc__)
    runs.add_arguments(parser)
    parser.add_argument(
        "--runs", type=Path, nargs=2, metavar="OUT", help="a smaller and a larger finished run"
    )
    options = parser.parse_args(arguments)
    try:
        if options.runs:
            found = lines(*map(runs.read_run, options.runs))
        else:
            found = lines(*(runs.kept_or_new_run(options, n, 2) for n in (STANDARD_SPAN, runs.TENFOLD_SPAN)))
    except (MpiseqError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
    rows = [["CPU ms", "smaller run", "larger run", "fixed", "growing, in the larger", "of all that grows"]]
    for name, line in found.items():
        times = (f"{seconds * 1e3:,.1f}" for seconds in (line.small, line.large, line.fixed, line.growing))
        rows.append([name, *times, f"{line.growing / found['all'].growing:.3%}"])
    share = growing_share(found)
    print(markdown_table(rows))
    print(f"\nThe stream aside, {share:.3%} of the CPU time grows on one rank. The target is {TARGET:.1%}.")
    return int(share > TARGET)


if __name__ == "__main__":
    sys.exit(main())

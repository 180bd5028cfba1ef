"""The time of `mpiseq call` on a marked BAM, over that of `mpiseq run --bam --no-markdup` for the same lines."""

import argparse
import gzip
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Final, NamedTuple

from benchmarks import runs
from benchmarks.measuring import cpu_seconds_of_children
from benchmarks.workload import synthetic_sample
from mpiseq.options import values
from mpiseq.system.children import run_tool
from mpiseq.tools.callers import BUILT_IN

TARGET: Final = 0.5
_LENGTH: Final = 8_000_000


class Timing(NamedTuple):
    seconds: float
    """From the command to its end."""
    cpu_seconds: float
    vcf: bytes


def marked_bam(options: argparse.Namespace) -> tuple[Path, Path]:
    """With its reference. It is kept beside the reads."""
    sample = synthetic_sample(options.work, options.length)
    out = sample.reads_1.parent.with_name("aligned")
    reads: list[str | Path] = ["-1", sample.reads_1, "-2", sample.reads_2, "--sample", runs.SAMPLE]
    run_tool([*runs.MPISEQ, "align", "-r", sample.reference, *reads, "--update", "-o", out])
    return out / f"{runs.SAMPLE}.bam", sample.reference


def _timed(words: Sequence[str | Path], work: Path) -> Timing:
    with tempfile.TemporaryDirectory(dir=work) as out:
        start, start_cpu = time.perf_counter(), cpu_seconds_of_children()
        run_tool([*runs.MPISEQ, *words, "-o", out])
        seconds, cpu_seconds = time.perf_counter() - start, cpu_seconds_of_children() - start_cpu
        (vcf,) = Path(out).glob("*.vcf.gz")
        return Timing(seconds, cpu_seconds, gzip.decompress(vcf.read_bytes()))


def _findings(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    bam, reference = marked_bam(options)
    for caller in options.caller or BUILT_IN:
        how = [
            "-r",
            reference,
            "--caller",
            caller,
            "-n",
            str(options.ranks),
            "--threads",
            "1",
            *options.mpiseq_args,
        ]
        commands = ["call", bam, *how], ["run", "--bam", bam, "--no-markdup", *how]
        # In turns, so that both meet the same load.
        rounds = [[_timed(words, options.work) for words in commands] for _ in range(options.repeats)]
        called, run = (median(timing.seconds for timing in some) for some in zip(*rounds, strict=True))
        cpu_share = median(ours.cpu_seconds / theirs.cpu_seconds for ours, theirs in rounds)
        is_same = all(ours.vcf == theirs.vcf for ours, theirs in rounds)
        text = (
            f"With --caller {caller}, call takes {called:.1f} s and run --bam {run:.1f} s: {called / run:.2f} of the "
            f"time, and {cpu_share:.2f} of the CPU time. The target is {TARGET}. "
            f"Their VCFs {'are the same' if is_same else 'differ'}."
        )
        yield text, is_same and called <= TARGET * run


def main(arguments: Sequence[str] | None = None) -> int:
    parser = runs.synthetic_parser("call", __doc__, ranks=2)
    parser.set_defaults(length=_LENGTH)
    parser.add_argument("--caller", action="append", help=f"repeatable (default: {' and '.join(BUILT_IN)})")
    parser.add_argument(
        "--repeats", type=values.at_least(1), default=2, metavar="N", help="default: %(default)s"
    )
    return runs.report(parser, _findings(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())

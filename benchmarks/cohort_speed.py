"""`mpiseq joint` on many simulated gVCFs: its memory, its time beside `bcftools merge --gvcf`, and how that grows."""

import argparse
import contextlib
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Final, NamedTuple

import numpy as np

from benchmarks import runs
from benchmarks.measuring import pinned
from benchmarks.population import unrelated_people, write_gvcf
from mpiseq.errors import ToolError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.options import values
from mpiseq.simulation.genome import random_genome, write_fasta
from mpiseq.system.children import child, run_tool

SPEED_UP: Final = 3
_CONTIG, _DEPTH, _MEMORY, _OPEN_FILES = "chr1", 30, "1G", 1024


class Joined(NamedTuple):
    seconds: float
    peak_bytes: int
    """Resident, of the largest rank."""
    output_bytes: int
    lines: int


def simulate(folder: Path, samples: int, length: int) -> list[Path]:
    """Beside `ref.fa`. They are kept for the next run."""
    paths, fasta, receipt = (
        [folder / f"S{n}.g.vcf.gz" for n in range(samples)],
        folder / "ref.fa",
        folder / "done",
    )
    if not receipt.exists():
        print(f"Simulating {samples:,} gVCFs in {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(samples)
        (stretch,) = random_genome(rng, {_CONTIG: length})
        write_fasta(fasta, [stretch])
        run_tool(["samtools", "faidx", fasta])
        reference = Reference(fasta, [Contig(_CONTIG, length)])
        for path, variants in zip(paths, unrelated_people(rng, stretch, samples), strict=True):
            write_gvcf(rng, path, reference, variants, _DEPTH)
        receipt.touch()
    return paths


def _listed(paths: Sequence[Path]) -> Path:
    listing = paths[0].with_name(f"first-{len(paths)}.list")
    listing.write_text("".join(f"{path.absolute()}\n" for path in paths))
    return listing


def _join(options: argparse.Namespace, paths: Sequence[Path]) -> Joined:
    out, reference = paths[0].with_name("out"), paths[0].with_name("ref.fa")
    how = ["-n", str(options.ranks), "--threads", "1", "--memory", _MEMORY, *options.mpiseq_args]
    shutil.rmtree(out, ignore_errors=True)
    command: list[str | Path] = [*runs.MPISEQ, "joint", "-r", reference, "-o", out, *how, _listed(paths)]
    start = time.perf_counter()
    run_tool(["prlimit", f"--nofile={_OPEN_FILES}", *command])
    seconds, run = time.perf_counter() - start, runs.read_run(out)
    peak = max(rank["peak_memory"] for stage in run["stages"].values() for rank in stage["ranks"])
    return Joined(seconds, peak, (out / "cohort.vcf.gz").stat().st_size, run["cohort"]["counts"]["lines"])


def _merge(options: argparse.Namespace, paths: Sequence[Path], most_seconds: float) -> float | None:
    """At its fastest: a process on each core, all files open, and raw BCF that is thrown away. None if stopped."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    command: list[str | Path] = [
        "prlimit",
        f"--nofile={most_files}",
        "bcftools",
        "merge",
        "-Ou",
        "-o",
        os.devnull,
    ]
    command += ["--gvcf", paths[0].with_name("ref.fa"), "--file-list", _listed(paths)]
    step, start = -(-options.length // options.ranks), time.perf_counter()
    with contextlib.ExitStack() as stack:
        regions = (f"{_CONTIG}:{first + 1}-{first + step}" for first in range(0, options.length, step))
        for process in [stack.enter_context(child([*command, "-r", region])) for region in regions]:
            try:
                if process.wait(start + most_seconds - time.perf_counter()):
                    raise ToolError(f"bcftools merge exited with status {process.returncode}")
            except subprocess.TimeoutExpired:
                return None
    return time.perf_counter() - start


def _findings(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    paths = simulate(
        options.work / f"cohort-{options.samples}-{options.length}", options.samples, options.length
    )
    tenth = paths[: len(paths) // 10]
    with pinned(options.ranks):
        rounds = [(_join(options, tenth), _join(options, paths)) for _ in range(options.repeats)]
        few, many = (
            some[0]._replace(seconds=median(j.seconds for j in some)) for some in zip(*rounds, strict=True)
        )
        peak, size = (
            max(joined.peak_bytes for _, joined in rounds),
            sum(path.stat().st_size for path in paths),
        )
        text = (
            f"{len(paths):,} gVCFs of {size / 1e6:,.0f} MB give {many.lines:,} lines in {many.seconds:.1f} s. A rank "
            f"holds at most {peak >> 20} MiB, with --memory {_MEMORY} and {_OPEN_FILES} open files."
        )
        yield text, peak <= values.memory_size(_MEMORY)
        slower, larger = many.seconds / few.seconds, many.output_bytes / few.output_bytes
        text = (
            f"That is {slower:.1f} times the {few.seconds:.1f} s of {len(tenth):,} samples, for an output that is "
            f"{larger:.1f} times as large."
        )
        yield text, slower <= larger
        if options.patience:
            peer = _merge(options, paths, options.patience * many.seconds)
            ratio = peer / many.seconds if peer else options.patience
            text = f"bcftools merge --gvcf {'ends' if peer else 'is still running'} after {ratio:.1f} times as long."
            yield f"{text} The target is {SPEED_UP}.", ratio >= SPEED_UP


def main(arguments: Sequence[str] | None = None) -> int:
    parser = runs.synthetic_parser("cohort_speed", __doc__, ranks=2)
    parser.set_defaults(length=1_000_000)
    add = parser.add_argument
    add("--samples", type=values.at_least(20), default=2000, metavar="N", help="default: %(default)s")
    add("--repeats", type=values.at_least(1), default=3, metavar="N", help="of mpiseq; default: %(default)s")
    add(
        "--patience",
        type=values.at_least(0),
        default=10,
        metavar="N",
        help="stop bcftools after N times mpiseq's time, or with 0 leave it out; default: %(default)s",
    )
    return runs.report(parser, _findings(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())

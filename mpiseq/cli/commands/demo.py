"""Simulate a small sample, run it, and score the calls.

This is the real pipeline, on 2 ranks by default.
"""

import argparse
from functools import partial
from pathlib import Path

from mpiseq.cli import jobs, parse_arguments
from mpiseq.engine.driver import Driver
from mpiseq.engine.library import is_launched
from mpiseq.options import Chosen
from mpiseq.pipelines.reads.pipeline import GERMLINE, run_stages
from mpiseq.simulation import accuracy, simulate_demo

_SAMPLE = "demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, default="mpiseq-demo", help="(default: %(default)s)")
    jobs.add_job_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    if not is_launched():
        arguments.ranks = arguments.ranks or 2
    return jobs.start(arguments, _workflow)


def _workflow(_: Chosen, driver: Driver) -> None:
    job = driver.job
    sample = job.on_root(partial(simulate_demo, job.out / "input"))
    paths = {"-r": sample.reference, "-1": sample.reads_1, "-2": sample.reads_2, "-o": job.out}
    options = ["--sample", _SAMPLE, "--chunk-bases", "1M", "--region-size", "50k"]
    arguments = parse_arguments(
        ["run", *(f"{flag}{path.absolute()}" for flag, path in paths.items()), *options]
    )
    run_stages(GERMLINE, arguments.chosen, driver)

    calls = job.out / f"{_SAMPLE}.vcf.gz"
    scores = job.on_root(partial(accuracy.score, sample.reference, sample.truth, sample.confident, calls))
    if job.world.is_root:
        print("Against the planted variants:")
        for kind, counts in zip(("SNPs", "indels"), scores, strict=True):
            print(
                f"  {kind:<11}precision {counts.precision:.3f}, recall {counts.recall:.3f} ({counts.true_positives} "
                f"found, {counts.false_positives} false, {counts.false_negatives} missed)"
            )

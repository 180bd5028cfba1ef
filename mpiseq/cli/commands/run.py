"""Take reads to a duplicate-marked BAM and a VCF.

The same command again resumes the job.
"""

import argparse
from functools import partial

from mpiseq.cli import cohort, jobs
from mpiseq.cli.parsing import add_options
from mpiseq.engine.options import OutOptions
from mpiseq.engine.stage import kinds_of_options
from mpiseq.pipelines.joint.pipeline import cohort_after
from mpiseq.pipelines.reads.pipeline import GERMLINE, INPUT_OPTIONS, run_stages
from mpiseq.pipelines.reads.scope import ScopeOptions
from mpiseq.pipelines.updating import UpdateOptions
from mpiseq.report.checks.limits import CheckOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = [*INPUT_OPTIONS, *kinds_of_options(GERMLINE), ScopeOptions, CheckOptions]
    add_options(parser, OutOptions, *kinds, without=["--sam", "--unsorted", "--drop-unmapped"])
    parser.add_argument(
        "--dry-run", action="store_true", help="only print the samples, index, memory, disk and modelled time"
    )
    cohort.add_arguments(parser)
    jobs.add_job_arguments(parser)
    add_options(parser, UpdateOptions)


def check(arguments: argparse.Namespace) -> None:
    cohort.imply_gvcfs(arguments)


def main(arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        from mpiseq.cli import dry_run

        return dry_run.main(arguments)
    return jobs.start(arguments, partial(run_stages, GERMLINE, plan_sequel=cohort_after))

"""Genotype the gVCFs of many samples together, into cohort.vcf.gz.

The same command again resumes the job.
"""

import argparse

from mpiseq.cli import jobs
from mpiseq.cli.parsing import add_options
from mpiseq.engine.options import OutOptions
from mpiseq.pipelines.joint.options import CohortOptions, GvcfOptions
from mpiseq.pipelines.joint.pipeline import run_joint
from mpiseq.pipelines.reads.reference import ReferenceOptions
from mpiseq.pipelines.transfer import ResultOptions
from mpiseq.pipelines.updating import UpdateOptions
from mpiseq.report.checks.limits import CheckOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, GvcfOptions, OutOptions, ReferenceOptions, ResultOptions, CohortOptions)
    add_options(parser, CheckOptions, only=["--ped"])
    jobs.add_job_arguments(parser)
    add_options(parser, UpdateOptions)


def main(arguments: argparse.Namespace) -> int:
    return jobs.start(arguments, run_joint)

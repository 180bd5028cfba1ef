"""Run a command once for each file, spread over the ranks.

The same command again does only the files that are left.
"""

import argparse

from mpiseq.cli import jobs
from mpiseq.cli.parsing import add_options
from mpiseq.engine.options import OutOptions
from mpiseq.engine.stage import kinds_of_options
from mpiseq.pipelines.map.pipeline import STAGES, run_map
from mpiseq.pipelines.transfer import ResultOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, *kinds_of_options(STAGES), OutOptions, ResultOptions)
    jobs.add_job_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    return jobs.start(arguments, run_map)

"""Run a command once for each file, spread over the ranks.

The same command again does only the files that are left.
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from mpiseq.cli import jobs
from mpiseq.errors import UsageError
from mpiseq.options import values
from mpiseq.tools.per_file.command import Command

if TYPE_CHECKING:
    from mpiseq.engine.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", type=values.input_path, nargs="+", metavar="FILE", help="a file, a folder of them, or a URL"
    )
    parser.add_argument(
        "--command",
        type=Command.parse,
        required=True,
        metavar="'...'",
        help="may hold {input} (default: standard input), {output} (default: standard output), {shared} and "
        "{threads}; no shell runs it",
    )
    parser.add_argument(
        "--shared",
        type=values.location,
        action="append",
        default=[],
        metavar="FILE",
        help="a file, folder, archive or URL for the folder {shared}, which --scratch puts on each node; repeatable",
    )
    parser.add_argument(
        "--suffix",
        type=_suffix,
        default=".out",
        metavar="TEXT",
        help="an output's name is its input's, and this (default: %(default)s)",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=values.local_folder,
        required=True,
        help="the output folder, which all hosts must see",
    )
    parser.add_argument(
        "--results",
        type=values.destination,
        metavar="URL",
        help="copy the outputs to s3://, gs:// or a folder",
    )
    jobs.add_job_arguments(parser)


def check(arguments: argparse.Namespace) -> None:
    if bool(arguments.shared) != arguments.command.uses("shared"):
        raise UsageError("--shared and {shared} in --command go together: give both, or neither.")


def main(arguments: argparse.Namespace) -> int:
    return jobs.start(arguments, partial(_workflow, arguments))


def _workflow(arguments: argparse.Namespace, job: Job) -> None:
    from mpiseq.pipelines.map.pipeline import MapOptions, run_map

    run_map(job, values.from_arguments(MapOptions, arguments))


def _suffix(text: str) -> str:
    if "/" in text:
        raise argparse.ArgumentTypeError(f"expected the end of a file's name, such as .tsv, not {text!r}")
    return text

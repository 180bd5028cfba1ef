"""The options that the jobs on reads and a reference share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.options import values

if TYPE_CHECKING:
    from mpiseq.engine.job import Job


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-r", "--reference", type=values.location, required=True, metavar="REF", help="FASTA, plain or gzip"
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


def add_sorting_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("preparing")
    group.add_argument("--no-markdup", action="store_true", help="mark no duplicates, as for amplicons")
    group.add_argument(
        "--optical-distance",
        type=values.at_least(0),
        default=100,
        metavar="PIXELS",
        help="for counting optical duplicates (default: %(default)s)",
    )
    group.add_argument(
        "--region-size", type=values.bases, metavar="BP", help="bases per region (default: balanced by reads)"
    )

    return group


def open_places(arguments: argparse.Namespace, job: Job) -> Path:
    """Check where the results go, and return the reference as a local file."""
    from mpiseq.pipelines import transfer

    if arguments.results:
        transfer.check_writable(job, arguments.results)
    return transfer.fetch_reference(job, arguments.reference, arguments.index_dir)

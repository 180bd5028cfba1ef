"""Align reads: to a sorted, indexed, duplicate-marked BAM by default.

The same command again resumes the job.
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from mpiseq.cli import aligning, jobs, mapping, reads
from mpiseq.errors import UsageError

if TYPE_CHECKING:
    from mpiseq.engine.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mapping.add_place_arguments(parser)
    reads.add_read_arguments(parser)
    aligning.add_align_arguments(parser)
    mapping.add_sorting_arguments(parser)

    group = parser.add_argument_group("output")
    group.add_argument(
        "--unsorted", action="store_true", help="keep the input's order, and mark no duplicates"
    )
    group.add_argument("--no-merge", action="store_true", help="the same, with one file for each chunk")
    formats = group.add_mutually_exclusive_group()
    for name in ("sam", "cram"):
        formats.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, default="bam", help="instead of BAM"
        )
    group.add_argument("--drop-unmapped", action="store_true", help="leave out the reads that did not map")
    jobs.add_job_arguments(parser)


def check(arguments: argparse.Namespace) -> None:
    if arguments.bam:
        raise UsageError("--bam holds reads that are aligned already. It goes with `mpiseq run`.")
    reads.check(arguments)


def main(arguments: argparse.Namespace) -> int:
    return jobs.start(arguments, partial(_workflow, arguments))


def _workflow(arguments: argparse.Namespace, job: Job) -> None:
    from mpiseq.pipelines.reads.encodings import RecordOptions

    records = RecordOptions(
        arguments.format, not (arguments.unsorted or arguments.no_merge), arguments.drop_unmapped
    )
    reference = mapping.open_places(arguments, job)
    source = reads.job_input(arguments, job)
    if records.is_sorted:
        from mpiseq.pipelines.reads.germline import GermlineOptions, run_germline

        options = GermlineOptions(
            reference,
            arguments.index_dir,
            source,
            mark_duplicates=not arguments.no_markdup,
            optical_distance=arguments.optical_distance,
            region_size=arguments.region_size,
            records=records,
            caller=None,
            results=arguments.results,
        )
        run_germline(job, options)
    else:
        from mpiseq.pipelines.reads.unsorted import UnsortedOptions, run_unsorted

        merge = not arguments.no_merge
        run_unsorted(
            job, UnsortedOptions(reference, arguments.index_dir, source, records, merge, arguments.results)
        )

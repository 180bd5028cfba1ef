"""Take reads to a duplicate-marked BAM and a VCF.

The same command again resumes the job.
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from mpiseq.cli import aligning, jobs, mapping, reads
from mpiseq.errors import UsageError
from mpiseq.options import values
from mpiseq.tools.callers import CALLERS, CallerOptions

if TYPE_CHECKING:
    from mpiseq.engine.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mapping.add_place_arguments(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="only print the samples, index, memory, disk and modelled time"
    )
    reads.add_read_arguments(parser)
    aligning.add_align_arguments(parser)

    group = mapping.add_sorting_arguments(parser)
    group.add_argument("--realign", action="store_true", help="realign reads around indels")
    group.add_argument("--cram", action="store_true", help="write CRAM instead of BAM")

    group = parser.add_argument_group("recalibrating base qualities")
    group.add_argument(
        "--known-sites",
        type=values.location,
        action="append",
        default=[],
        metavar="VCF",
        help="turns recalibration on; repeatable",
    )
    group.add_argument(
        "--recal-table",
        type=values.location,
        metavar="TABLE",
        help="apply this GATK report instead of learning one",
    )
    group.add_argument(
        "--quality-bins",
        type=values.quality_bins,
        default=(),
        metavar="Q,Q,...",
        help="round qualities to these",
    )
    group.add_argument("--keep-original-qualities", action="store_true", help="in the OQ tag")

    group = parser.add_argument_group("where to call")
    group.add_argument(
        "--targets", type=values.location, metavar="BED", help="only here; the BAM keeps every read"
    )
    group.add_argument(
        "--target-padding", type=values.at_least(0), default=0, metavar="BP", help="on both sides"
    )
    group.add_argument("--exclude", type=values.location, metavar="BED", help="not here")
    group.add_argument(
        "--ploidy", type=values.at_least(1), default=2, metavar="N", help="(default: %(default)s)"
    )
    group.add_argument(
        "--ploidy-map", type=values.location, metavar="BED", help="with the ploidy in its fourth column"
    )

    group = parser.add_argument_group("calling")
    group.add_argument("--caller", choices=CALLERS, default=CallerOptions.name, help="(default: %(default)s)")
    group.add_argument(
        "--max-depth",
        type=values.at_least(0),
        default=CallerOptions.max_depth,
        metavar="N",
        help="call deeper places from about this many reads; 0 uses all, or up to 50,000 with "
        "--caller haplotype (default: %(default)s)",
    )
    group.add_argument(
        "--caller-args", type=values.words, default=(), metavar="'...'", help="the caller's own options"
    )
    group.add_argument(
        "--caller-command",
        type=values.words,
        default=(),
        metavar="'...'",
        help="for --caller command, with {bam} {reference} {bed} {vcf}",
    )
    group.add_argument("--gvcf", action="store_true", help="write reference blocks too, as NAME.g.vcf.gz")
    jobs.add_job_arguments(parser)


def check(arguments: argparse.Namespace) -> None:
    reads.check(arguments)
    if arguments.target_padding and not arguments.targets:
        raise UsageError("--target-padding needs --targets.")
    if arguments.keep_original_qualities and not (
        arguments.known_sites or arguments.recal_table or arguments.quality_bins
    ):
        raise UsageError("--keep-original-qualities needs --known-sites, --recal-table or --quality-bins.")


def main(arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        from mpiseq.cli import dry_run

        return dry_run.main(arguments, _caller_options(arguments))
    return jobs.start(arguments, partial(workflow, arguments))


def workflow(arguments: argparse.Namespace, job: Job) -> None:
    from mpiseq.pipelines.reads.encodings import RecordOptions
    from mpiseq.pipelines.reads.germline import GermlineOptions, run_germline
    from mpiseq.pipelines.reads.scope import ScopeOptions
    from mpiseq.pipelines.reads.stages.prepare import PrepareOptions

    reference = mapping.open_places(arguments, job)
    arguments = _with_local_files(arguments, job)
    options = GermlineOptions(
        reference=reference,
        index_dir=arguments.index_dir,
        reads=reads.job_input(arguments, job),
        mark_duplicates=not arguments.no_markdup,
        optical_distance=arguments.optical_distance,
        region_size=arguments.region_size,
        prepare=values.from_arguments(PrepareOptions, arguments),
        scope=values.from_arguments(ScopeOptions, arguments),
        caller=_caller_options(arguments),
        records=RecordOptions("cram" if arguments.cram else "bam"),
        results=arguments.results,
    )
    run_germline(job, options)


def _caller_options(arguments: argparse.Namespace) -> CallerOptions:
    return CallerOptions(
        name=arguments.caller,
        max_depth=arguments.max_depth,
        arguments=arguments.caller_args,
        command=arguments.caller_command,
        gvcf=arguments.gvcf,
    )


def _with_local_files(arguments: argparse.Namespace, job: Job) -> argparse.Namespace:
    from mpiseq.pipelines import transfer

    paths = {
        name: transfer.fetch(job, location)
        for name in ("targets", "exclude", "ploidy_map", "recal_table")
        if (location := getattr(arguments, name))
    }
    known_sites = [transfer.fetch(job, location) for location in arguments.known_sites]
    return argparse.Namespace(**{**vars(arguments), **paths, "known_sites": known_sites})

"""The options that name a job's reads."""

from __future__ import annotations

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mpiseq.cli import aligning
from mpiseq.errors import UsageError
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.options import values
from mpiseq.storage.urls import Location, Url

if TYPE_CHECKING:
    from mpiseq.engine.job import Job
    from mpiseq.pipelines.reads.sources import AlignmentInput, FastqInput
    from mpiseq.pipelines.reads.stages.align_split import Split

_FASTQ_NAME = re.compile(r"(.+?)(?:[._]R?1(?:_001)?)?\.f(?:ast)?q(?:\.\w+)?", re.IGNORECASE)


def add_read_arguments(parser: argparse.ArgumentParser, *, only_fastq: bool = False) -> None:
    group = parser.add_argument_group("reads", "FASTQ: plain, gzip, bzip2, xz or zstd; files, pipes or URLs.")
    kinds = group.add_mutually_exclusive_group(required=True)
    kinds.add_argument("-1", dest="r1", type=values.input_path, help="first mates, or single reads")
    kinds.add_argument(
        "--samples", type=values.location, metavar="SHEET", help="a sample sheet, with a row for each lane"
    )
    if only_fastq:
        parser.set_defaults(bam=None, chunks=None)
    else:
        kinds.add_argument(
            "--chunks", type=values.location, metavar="DIR", help="what `mpiseq split` wrote, or is writing"
        )
        kinds.add_argument(
            "--bam",
            type=values.location,
            metavar="ALIGNED",
            help="BAM or CRAM in any order, which is not aligned again",
        )
    mates = group.add_mutually_exclusive_group()
    mates.add_argument("-2", dest="r2", type=values.input_path, help="second mates")
    mates.add_argument("--interleaved", action="store_true", help="R1 holds both mates, alternating")
    group.add_argument("--sample", metavar="NAME", help="names the outputs (default: from R1's name)")
    group.add_argument("--read-group", metavar="LINE", help=r"for -1, such as '@RG\tID:lane1\tLB:lib1'")
    encoding = group.add_mutually_exclusive_group()
    for offset, text in (
        (64, "convert old Illumina qualities"),
        (33, "accept qualities that look like Phred+64"),
    ):
        encoding.add_argument(
            f"--phred{offset}", dest="quality_offset", action="store_const", const=offset, help=text
        )


def check(arguments: argparse.Namespace) -> None:
    given = next((f"--{kind}" for kind in ("samples", "chunks", "bam") if getattr(arguments, kind)), None)
    only_for_r1 = {
        "-2": arguments.r2,
        "--interleaved": arguments.interleaved,
        "--read-group": arguments.read_group,
    }
    if arguments.samples:
        only_for_r1["--sample"] = arguments.sample
    if arguments.chunks:
        only_for_r1[f"--phred{arguments.quality_offset}"] = arguments.quality_offset
    for flag, value in only_for_r1.items():
        if given and value:
            raise UsageError(f"{flag} does not go with {given}.")
    if arguments.r1:
        _single_sample(arguments)


def job_input(arguments: argparse.Namespace, job: Job) -> FastqInput | AlignmentInput:
    from mpiseq.pipelines import transfer
    from mpiseq.pipelines.reads.sources import AlignmentInput, FastqInput

    if arguments.bam:
        path = transfer.fetch(job, arguments.bam)
        return AlignmentInput(path, arguments.sample, keep_duplicate_flags=arguments.no_markdup)
    if arguments.chunks:
        return _split_input(arguments, job)
    samples = job.on_root(lambda: fastq_samples(arguments, job.scratch))
    return FastqInput(samples, aligning.align_options(arguments))


def fastq_samples(arguments: argparse.Namespace, scratch: Path) -> list[Sample]:
    return _read_sheet(arguments.samples, scratch) if arguments.samples else [_single_sample(arguments)]


def _split_input(arguments: argparse.Namespace, job: Job) -> FastqInput:
    from mpiseq.pipelines.reads.sources import SplitInput
    from mpiseq.pipelines.reads.stages.align_split import Split

    split = job.on_root(lambda: Split(arguments.chunks, job.options.heartbeat_timeout))
    options = replace(aligning.align_options(arguments), chunk_bases=split.manifest.chunk_bases)
    return SplitInput(split_samples(arguments, split), options, split)


def split_samples(arguments: argparse.Namespace, split: Split) -> list[Sample]:
    samples, chunk_bases = split.manifest.samples(split.folder), split.manifest.chunk_bases
    if arguments.chunk_bases not in (None, chunk_bases):
        raise UsageError(
            f"{split} was split with --chunk-bases {chunk_bases}. Drop the option, or split again."
        )
    if arguments.sample is not None:
        if len(samples) > 1:
            raise UsageError(f"--sample can rename only one sample, and {split} holds {len(samples)}.")
        samples = [_renamed(samples[0], arguments.sample)]
    return samples


def _renamed(sample: Sample, name: str) -> Sample:
    def renamed(group: ReadGroup) -> ReadGroup:
        if group == ReadGroup.for_sample(sample.name):
            return ReadGroup.for_sample(name)
        return ReadGroup.of(**{**dict(group.fields), "SM": name})

    lanes = tuple(replace(lane, read_group=renamed(lane.read_group)) for lane in sample.lanes)
    return replace(sample, name=name, lanes=lanes)


def _read_sheet(sheet: Location, scratch: Path) -> list[Sample]:
    from mpiseq.formats.sheet.sample_sheet import read_sample_sheet
    from mpiseq.storage import remote

    # It may hold signed URLs, so its copy is private and ends with the launch.
    return read_sample_sheet(remote.fetch(sheet, scratch), sheet if isinstance(sheet, Url) else None)


def _single_sample(arguments: argparse.Namespace) -> Sample:
    name = arguments.sample
    if name is None and not re.search(r"(^|\s|\\t)SM:", arguments.read_group or ""):
        found = _FASTQ_NAME.fullmatch(arguments.r1.name)
        name = found[1] if found else "sample"
    read_group = (
        ReadGroup.parse(arguments.read_group, name) if arguments.read_group else ReadGroup.for_sample(name)
    )
    files = (arguments.r1, arguments.r2) if arguments.r2 else (arguments.r1,)
    return Sample(read_group.sample, (Lane(read_group, files, arguments.interleaved),))

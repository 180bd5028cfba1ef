"""What `mpiseq run` would work on, checked as far as that is quick. Nothing is written."""

import contextlib
import socket
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.errors import ResourceError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fastq.split import Split
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.formats.vcf.known_vcf import check_header
from mpiseq.pipelines import transfer
from mpiseq.pipelines.reads.scope import Scope, ScopeOptions
from mpiseq.pipelines.reads.sources import ReadOptions, split_samples
from mpiseq.pipelines.reads.stages.recalibration import check_given_table
from mpiseq.pipelines.reads.standing import Standing, standing_of
from mpiseq.planning import input_sizes
from mpiseq.planning.outlook import ReferenceOutlook, look_at_reference
from mpiseq.planning.workloads import HUMAN_BASES
from mpiseq.reference import PreparedReference
from mpiseq.storage import remote
from mpiseq.storage.urls import Url
from mpiseq.system import checks, folders
from mpiseq.tools.aligners import AlignOptions, make_aligner
from mpiseq.tools.callers import CallerOptions, make_caller
from mpiseq.tools.ingesting import alignments
from mpiseq.tools.recalibration import Table


@dataclass(frozen=True)
class Preflight:
    reference: ReferenceOutlook | None
    """None for one at a URL."""
    samples: list[tuple[Sample, Standing]]
    known_sites_bytes: int
    called_bases: int | None
    """None for the whole reference, or if the contigs are not known."""
    fetched_bytes: int
    """Of the files at URLs that are copied to OUT."""


def look_ahead(arguments: Namespace, scratch: Path) -> Preflight:
    _check_out(arguments)
    is_local = isinstance(arguments.reference, Path)
    reference = look_at_reference(arguments.reference, arguments.index_dir) if is_local else None
    contigs = reference.contigs if reference else []
    files = [arguments.reference, *arguments.chosen.input_files]
    sizes = {file: remote.stat(file).size for file in files}
    found = _samples(arguments, contigs, scratch)
    samples = [sample for sample, _ in found]
    called_bases = _check_tools_and_scope(arguments, reference, samples, scratch)
    for path in arguments.known_sites:
        if isinstance(path, Path):
            check_header(path, contigs)
    if isinstance(arguments.recal_table, Path):
        table = Table.parse(arguments.recal_table)
        for sample in samples:
            check_given_table(table, arguments.recal_table, sample)

    checkpoint = arguments.out / FILE_NAME
    ledger = Ledger(checkpoint) if checkpoint.exists() and not arguments.restart else None

    def standing(sample: Sample, bases: float | None) -> Standing:
        if arguments.restart:
            return Standing(bases)
        return standing_of(arguments.out, ledger, sample.name, len(sample.lanes), bases)

    standings = [(sample, standing(sample, bases)) for sample, bases in found]
    return Preflight(
        reference,
        standings,
        known_sites_bytes=sum(sizes[file] for file in arguments.known_sites),
        called_bases=called_bases,
        fetched_bytes=sum(size for file, size in sizes.items() if isinstance(file, Url)),
    )


def _check_out(arguments: Namespace) -> None:
    if not folders.disk_of(arguments.out).is_writable:
        nearest = folders.nearest_existing(arguments.out)
        raise ResourceError(f"cannot use {arguments.out} as the output folder: cannot write in {nearest}.")
    transfer.check_not_out(arguments.results, arguments.out)


def _samples(
    arguments: Namespace, contigs: Sequence[Contig], scratch: Path
) -> list[tuple[Sample, float | None]]:
    """Each with its estimated bases."""
    if arguments.bam:
        return [(_sample_in_alignments(arguments, contigs), input_sizes.bases_in_alignments(arguments.bam))]
    if arguments.chunks:
        split = Split(arguments.chunks, patience=0)
        samples, bases = split_samples(split, arguments.chosen), input_sizes.bases_in_split(split.manifest)
    else:
        samples = arguments.chosen[ReadOptions].fastq_samples(scratch)
        lanes = [lane for sample in samples for lane in sample.lanes]
        for lane in lanes:
            _check_start(lane)
        bases = input_sizes.bases_in_lanes(lanes)
    of_lanes = iter(bases)
    return [(sample, input_sizes.total([next(of_lanes) for _ in sample.lanes])) for sample in samples]


def _check_start(lane: Lane) -> None:
    """What is read from a pipe would be lost to the job."""
    if all(isinstance(file, Path) and (file.is_file() or file.is_dir()) for file in lane.files):
        with contextlib.closing(stream_chunks(lane, chunk_bases=1)) as chunks:
            next(chunks)


def _sample_in_alignments(arguments: Namespace, contigs: Sequence[Contig]) -> Sample:
    if isinstance(arguments.bam, Url):  # Its header is read once the job has fetched it.
        name = arguments.sample or "sample"
        return Sample(name, (Lane(ReadGroup.for_sample(name), ()),))
    return alignments.inspect_alignments(arguments.bam, contigs or None, arguments.sample).as_sample()


def _check_tools_and_scope(
    arguments: Namespace, reference: ReferenceOutlook | None, samples: Sequence[Sample], scratch: Path
) -> int | None:
    """Returns the bases that are called, if those are known and not all."""
    contigs = reference.contigs if reference else []
    # The tools check their options when they are made, and read no base until they are used.
    stand_in = PreparedReference(
        folder=scratch,
        digest="",
        contigs=contigs or [Contig("unread", reference.length if reference else HUMAN_BASES)],
        alt=None,
        alt_digest=None,
        warnings=[],
        source=reference.source if reference else scratch,
        places=(),
    )
    if not arguments.bam:
        aligner = make_aligner(arguments.chosen[AlignOptions], stand_in, 1, scratch)
        checks.check_aligner(aligner.name, {socket.gethostname(): aligner.obstacle()}).raise_if_problem()
        _ = aligner.version
    options = arguments.chosen[ScopeOptions]
    with contextlib.closing(make_caller(arguments.chosen[CallerOptions], stand_in.open(), scratch)) as caller:
        if not contigs or any(isinstance(value, Url) for value in vars(options).values()):
            return None
        scope = Scope.load(options, contigs, samples)
        for ploidies in scope.ploidy_by_sex.values():
            for ploidy in ploidies.stretches:
                caller.check_ploidy(ploidy)
    return None if scope.called is None else scope.called.bases

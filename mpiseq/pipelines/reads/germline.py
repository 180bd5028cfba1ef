"""From reads to a sorted, duplicate-marked and recalibrated BAM and, given a caller, a VCF."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import Sample
from mpiseq.options import Settings
from mpiseq.pipelines import gather, resume
from mpiseq.pipelines.reads import encodings, reference, room, sizes
from mpiseq.pipelines.reads.outputs import describe_outputs
from mpiseq.pipelines.reads.scope import Scope, ScopeOptions
from mpiseq.pipelines.reads.site_blocks import KnownSites
from mpiseq.pipelines.reads.sources import AlignmentInput, FastqInput, open_source
from mpiseq.pipelines.reads.stages import (
    call,
    chunks,
    duplicates,
    known_sites,
    recalibrate,
    shuffle,
    statistics,
)
from mpiseq.pipelines.reads.stages.prepare import PrepareOptions, RegionPreparer
from mpiseq.storage.urls import Location
from mpiseq.tools import realignment
from mpiseq.tools.callers import CallerOptions, make_caller
from mpiseq.tools.callers.base import Caller
from mpiseq.tools.qc.reads import Axis
from mpiseq.tools.recalibration import Recalibrator, Table
from mpiseq.tools.regions import GenomeBins, Region


@dataclass(frozen=True)
class GermlineOptions:
    reference: Path
    index_dir: Path | None
    reads: FastqInput | AlignmentInput
    mark_duplicates: bool
    optical_distance: int
    region_size: int | None
    records: encodings.RecordOptions
    caller: CallerOptions | None
    prepare: PrepareOptions = field(default_factory=PrepareOptions)
    scope: ScopeOptions = field(default_factory=ScopeOptions)
    results: Location | None = None


def run_germline(job: Job, options: GermlineOptions) -> None:
    run = _Germline(job, options)
    samples = run.source.samples
    alignments = options.reads.path if isinstance(options.reads, AlignmentInput) else None
    inputs = [*options.prepare.known_sites, *filter(None, [options.prepare.recal_table, alignments])]
    resume.open_out(job, samples, run.settings, inputs)
    room.warn_if_out_is_small(
        job,
        options.reads,
        samples,
        called_bases=run.prepared.length if run.scope.called is None else run.scope.called.bases,
        known_sites=options.prepare.known_sites,
        is_gvcf=bool(options.caller and options.caller.gvcf),
    )
    known_paths = options.prepare.known_sites if resume.unfinished(job, samples) else []
    known = known_sites.index_known_sites(job, known_paths, run.genome.contigs)

    with sizes.timing_the_index(job, run.prepared.length):
        run.source.make_chunks(job.surviving(samples), run.chunks)
    names = [sample.name for sample in resume.unfinished(job, samples)]
    if options.mark_duplicates:
        duplicates.mark_duplicates(job, names, run.chunks, options.optical_distance)
    regions = {name: run.cut_regions(name) for name in names}
    run.sort(regions, known)
    regions = {sample.name: regions[sample.name] for sample in resume.unfinished(job, samples)}
    if options.prepare.learns_table:
        recalibrate.sum_counts(job, regions)
    maker = run.piece_maker(list(regions))
    call.call(job, regions, maker)
    sizes.note_calling(job, regions)

    called = resume.unfinished(job, samples)
    sums = statistics.add_up(
        job, [s.name for s in called], lambda name: call.stored_pieces(job.checkpoint, name, regions[name])
    )
    outputs = (
        describe_outputs(maker, sample, regions[sample.name], run.prepared.length, sums.get(sample.name))
        for sample in called
    )
    gather.gather(job, job.threads.run(lambda: list(outputs)) if job.world.is_root else [])
    sizes.note_peak_disk(job)
    tools = run.source.tools | ({"caller": run.caller.version} if run.caller else {})
    resume.close_out(job, samples, asdict(options), tools, options.results)


class _Germline:
    """Opens and checks all that the stages need, so that a mismatch is found before any aligning."""

    def __init__(self, job: Job, options: GermlineOptions) -> None:
        self.job = job
        self.options = options
        self.prepared = reference.prepare(job, options.reference, options.index_dir)
        self.genome = self.prepared.open()
        self.chunks = chunks.ChunkStore(job.store, GenomeBins(self.genome.contigs))
        self.source = open_source(job, options.reads, self.prepared)
        self.samples = {sample.name: sample for sample in self.source.samples}
        self.caller = make_caller(options.caller, self.genome, job.scratch) if options.caller else None
        self.scope = job.on_root(lambda: Scope.load(options.scope, self.genome.contigs, self.source.samples))
        table_path = options.prepare.recal_table
        self.given_table = job.on_root(lambda: Table.parse(table_path)) if table_path else None
        if self.caller:
            job.cleanup.enter_context(contextlib.closing(self.caller))
            self._check_calling(self.caller)

    def _check_calling(self, caller: Caller) -> None:
        for ploidies in self.scope.ploidy_by_sex.values():
            for ploidy in ploidies.stretches:
                caller.check_ploidy(ploidy)
            for warning in ploidies.warnings:
                self.job.progress.warn(warning)
        if tumours := [sample.name for sample in self.source.samples if sample.is_tumour]:
            self.job.progress.warn(
                f"marked as tumour: {', '.join(tumours)}. Calling is germline, and misses most somatic variants."
            )

    def settings(self, sample: Sample) -> dict[str, Settings]:
        """Whatever affects each stage's result, under the name by which the user knows it."""
        options, prepare, scope = self.options, self.options.prepare, self.scope
        table = None
        if self.given_table and prepare.recal_table:
            recalibrate.check_given_table(self.given_table, prepare.recal_table, sample)
            table = hashlib.sha256(prepare.recal_table.read_bytes()).hexdigest()
        return {
            chunks.STAGE: {**self.source.settings(sample), "--unsorted": False},
            duplicates.STAGE: {
                "--no-markdup": not options.mark_duplicates,
                "--optical-distance": options.optical_distance,
            },
            shuffle.STAGE: {
                "--region-size": options.region_size,
                "--caller": options.caller and options.caller.name,
                "--gvcf": bool(options.caller and options.caller.gvcf),
                "--realign": prepare.realign,
                "--known-sites": [known_sites.fingerprint(path) for path in prepare.known_sites],
                "--recal-table": table,
                "the digest of --targets, --target-padding and --exclude": [
                    None if intervals is None else intervals.digest
                    for intervals in (scope.targets, scope.called)
                ],
            },
            recalibrate.STAGE: {},
            call.STAGE: {
                "--quality-bins": prepare.quality_bins,
                "--keep-original-qualities": prepare.keep_original_qualities,
                **options.records.settings,
                "the digest of --ploidy, --ploidy-map and sex": scope.ploidy_by_sex[sample.sex].digest,
                **self._caller_settings(),
            },
            gather.STAGE: {},
        }

    def _caller_settings(self) -> Settings:
        options = self.options.caller
        if not (self.caller and options):
            return {}
        return {
            "the caller's version": self.caller.version,
            "--max-depth": options.max_depth,
            "--caller-args": options.arguments,
            "--caller-command": options.command,
        }

    def cut_regions(self, sample: str) -> list[Region]:
        def padding(longest_span: int) -> int:
            if not self.caller:
                return 0
            if not self.options.prepare.realign:
                return self.caller.padding(longest_span)
            return realignment.padding(longest_span) + self.caller.padding(
                realignment.longest_span_after(longest_span)
            )

        return shuffle.cut_regions(
            self.job, sample, self.chunks, padding, self.options.region_size, self.scope.called
        )

    def sort(self, regions: Mapping[str, Sequence[Region]], known: KnownSites) -> None:
        job, options = self.job, self.options.prepare
        preparer = RegionPreparer(job.store, self.genome, known, self.scope, options)

        def is_needed(sample: str, region: Region) -> bool:
            lacks_table = options.learns_table and not recalibrate.stored_counts(job.checkpoint, sample)
            return lacks_table or not call.is_called(job.checkpoint, sample, region)

        shuffle.shuffle_and_sort(
            job,
            regions,
            self.chunks,
            is_needed,
            lambda sample, *region: preparer.save(self.samples[sample], *region),
        )

    def piece_maker(self, names: Sequence[str]) -> call.PieceMaker:
        job, options = self.job, self.options.prepare
        counts = job.world.broadcast(
            lambda: {name: recalibrate.stored_counts(job.checkpoint, name) for name in names}
        )

        # Samples are called one after another, so two at a time is enough.
        @lru_cache(2)
        def recalibrator(name: str) -> Recalibrator | None:
            sample, blob = self.samples[name], counts[name]
            table = recalibrate.learnt_table(job.store, blob, sample) if blob else self.given_table
            if table is None and not options.quality_bins:
                return None
            return Recalibrator(
                table, sample.read_groups, options.quality_bins, options.keep_original_qualities
            )

        def recalibrated(name: str, records: Records) -> Records:
            return tool.apply(records) if (tool := recalibrator(name)) else records

        header = lru_cache(2)(lambda name: self.source.header(self.samples[name]))
        records = encodings.record_encoding(self.genome, self.options.records, job.scratch)
        is_gvcf = self.options.caller and self.options.caller.gvcf
        calls = (encodings.Gvcf if is_gvcf else encodings.Vcf)(self.genome)
        axis = Axis(self.genome.contigs, self.scope.targets)
        return call.PieceMaker(
            job, self.samples, header, recalibrated, self.scope, self.caller, records, calls, axis
        )

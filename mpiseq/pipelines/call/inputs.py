"""The options that name the files to call, and the samples that they come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.errors import InputError, UsageError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.sheet.alignment_sheet import AlignedSample, read_alignment_sheet
from mpiseq.formats.sheet.samples import FileStems, Sample
from mpiseq.options import Chosen, Heading, Options, option, values
from mpiseq.pipelines import transfer
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, Url
from mpiseq.tools.indexed.files import BAM_INDEXES, CRAM_INDEXES, IndexedFile
from mpiseq.tools.ingesting.alignments import AlignedInput, inspect_alignments
from mpiseq.tools.ingesting.merging import merged_sample, refuse_copies


@dataclass(frozen=True)
class AlignmentOptions(Options):
    heading, section = Heading("alignments", "Sorted by coordinate and indexed; files or URLs."), "alignments"
    files: tuple[Location, ...] = option(
        "files ALIGNED", type=values.location, nargs="*", help="BAM or CRAM, one for each sample"
    )
    sheet: Location | None = option(
        "--samples SHEET",
        type=values.small_input,
        help="a sheet with the columns sample, bam or cram, and sex",
    )
    sample: str | None = option("--sample NAME", help="names the outputs of one file (default: its SM tag)")

    def check(self, chosen: Chosen) -> None:
        if bool(self.files) == bool(self.sheet):
            raise UsageError("give either BAM or CRAM files, or a sheet of them with --samples.")
        if self.sample is not None and len(self.files) != 1:
            raise UsageError("--sample names one file. For several, give a sheet with --samples.")

    def listed(self, scratch: Path) -> list[AlignedSample]:
        """A sheet may hold signed URLs, so its copy goes to a private folder."""
        if sheet := self.sheet:
            return read_alignment_sheet(
                remote.fetch(sheet, scratch), sheet if isinstance(sheet, Url) else None
            )
        return [AlignedSample(file, self.sample) for file in self.files]


def open_files(job: Job, options: AlignmentOptions, contigs: Sequence[Contig]) -> dict[Sample, IndexedFile]:
    """All ranks call this together. It refuses all that a header, or the lack of an index, shows."""
    listed = job.on_root(lambda: options.listed(job.scratch))
    paths = [transfer.fetch(job, one.file, companions=(*BAM_INDEXES, *CRAM_INDEXES)) for one in listed]
    indexes = [transfer.fetch(job, one.index) if one.index else None for one in listed]

    def inspect(path: Path, name: str | None) -> AlignedInput:
        """--sample may join the samples of a file, as in `run`. A sheet only renames one."""
        source = inspect_alignments(path, contigs, options.sample)
        if name in (None, source.sample):
            return source
        if source.is_named:
            job.progress.warn(f"the sheet has {path} as {name}, but its header says {source.sample}.")
        return inspect_alignments(path, contigs, name)

    def open_all() -> dict[Sample, IndexedFile]:
        sources = [inspect(path, one.name) for path, one in zip(paths, listed, strict=True)]
        refuse_copies(sources)
        _refuse_shared_names(sources)
        return {
            Sample(
                source.sample,
                merged_sample([source]).lanes,
                one.sex,
                one.is_tumour,
                one.patient,
                one.is_control,
            ): IndexedFile.of(source, index)
            for one, source, index in zip(listed, sources, indexes, strict=True)
        }

    return job.on_root(open_all)


def _refuse_shared_names(sources: Sequence[AlignedInput]) -> None:
    stems, firsts = FileStems(), dict[str, AlignedInput]()
    for source in sources:
        if (first := firsts.setdefault(source.sample, source)) is not source:
            raise InputError(
                f"the sample {source.sample!r} is repeated: it is in {first.path} and in {source.path}. Name them "
                "apart in a sheet, or join them with `mpiseq run --bam`."
            )
        try:
            stems.claim(source.sample, f"in {source.path}")
        except UsageError as error:
            raise InputError(
                f"{source.path}: {error} A sheet or --sample can give it another name."
            ) from None

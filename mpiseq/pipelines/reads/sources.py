"""Where a job's records come from. Each source leaves its samples as aligned chunks."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.formats.bam import sam
from mpiseq.formats.fastq.files import file_sizes
from mpiseq.formats.sheet.samples import Lane, Sample
from mpiseq.options import Settings
from mpiseq.pipelines.reads.stages import align, ingest
from mpiseq.pipelines.reads.stages.align_split import Split, align_split
from mpiseq.pipelines.reads.stages.chunks import ChunkSink
from mpiseq.pipelines.resume import unfinished
from mpiseq.reference import PreparedReference
from mpiseq.tools.aligners import AlignOptions, make_aligner
from mpiseq.tools.ingesting.alignments import inspect_alignments


@dataclass(frozen=True)
class FastqInput:
    samples: Sequence[Sample]
    align: AlignOptions


@dataclass(frozen=True)
class SplitInput(FastqInput):
    """The samples are those of the split and in its order, though perhaps under other names."""

    split: Split


@dataclass(frozen=True)
class AlignmentInput:
    path: Path
    sample: str | None
    keep_duplicate_flags: bool


class Source(ABC):
    samples: Sequence[Sample]
    header_lines: Sequence[str]
    """Of the programs that made the records."""
    tools: dict[str, str]

    _reference: PreparedReference

    def settings(self, sample: Sample) -> Settings:
        """Whatever affects the chunks, under the name by which the user knows it."""
        return {
            "the reference's digest": self._reference.digest,
            "the read groups": [group.header_line for group in sample.read_groups],
            **self._own_settings(sample),
        }

    def header(self, sample: Sample, *, is_sorted: bool = True) -> str:
        lines = [*(group.header_line for group in sample.read_groups), *self.header_lines]
        return sam.header_text(self._reference.contigs, lines, is_sorted=is_sorted)

    @abstractmethod
    def _own_settings(self, sample: Sample) -> Settings: ...

    @abstractmethod
    def make_chunks(self, samples: Sequence[Sample], store: ChunkSink) -> None: ...


def open_source(job: Job, reads: FastqInput | AlignmentInput, reference: PreparedReference) -> Source:
    if isinstance(reads, SplitInput):
        return _Split(job, reads, reference)
    return (
        _Fastq(job, reads, reference) if isinstance(reads, FastqInput) else _Alignments(job, reads, reference)
    )


class _Fastq(Source):
    def __init__(self, job: Job, reads: FastqInput, reference: PreparedReference) -> None:
        self._job = job
        self._options = reads.align
        self._reference = reference
        self._aligner = make_aligner(reads.align, reference, job.threads.count, job.scratch)
        self.samples = reads.samples
        self.header_lines = [self._aligner.header_line]
        self.tools = {self._aligner.name: self._aligner.version}

    def _own_settings(self, sample: Sample) -> Settings:
        return {
            "the size of the FASTQ files": [file_sizes(lane) for lane in sample.lanes],
            "pairing": [lane.paired for lane in sample.lanes],
            **self._aligner.settings,
            "--chunk-bases": self._aligner.chunk_bases,
            "--phred64": self._options.quality_offset == 64,
        }

    def make_chunks(self, samples: Sequence[Sample], store: ChunkSink) -> None:
        align.align(self._job, samples, self._reference, self._aligner, store, self._options.quality_offset)


class _Split(_Fastq):
    def __init__(self, job: Job, reads: SplitInput, reference: PreparedReference) -> None:
        super().__init__(job, reads, reference)
        self._split = reads.split

    def _own_settings(self, sample: Sample) -> Settings:
        return {
            "--chunks": True,
            "pairing": [lane.paired for lane in sample.lanes],
            **self._aligner.settings,
            "--chunk-bases": self._split.manifest.chunk_bases,
        }

    def make_chunks(self, samples: Sequence[Sample], store: ChunkSink) -> None:
        numbers = itertools.count()
        places = {sample.name: [next(numbers) for _ in sample.lanes] for sample in self.samples}
        align_split(self._job, samples, self._reference, self._aligner, store, self._split, places)


class _Alignments(Source):
    def __init__(self, job: Job, reads: AlignmentInput, reference: PreparedReference) -> None:
        self._job = job
        self._reference = reference
        self._keep_flags = reads.keep_duplicate_flags
        self._file = job.on_root(lambda: inspect_alignments(reads.path, reference.contigs, reads.sample))
        self.samples = [Sample(self._file.sample, tuple(Lane(group, ()) for group in self._file.read_groups))]
        self.header_lines = self._file.header_lines
        self.tools = {}

    def _own_settings(self, sample: Sample) -> Settings:
        return {"--bam": self._file.settings, "keeping its duplicate flags": self._keep_flags}

    def make_chunks(self, samples: Sequence[Sample], store: ChunkSink) -> None:
        if unfinished(self._job, samples):
            ingest.ingest(
                self._job, self._file, self._reference, store, keep_duplicate_flags=self._keep_flags
            )

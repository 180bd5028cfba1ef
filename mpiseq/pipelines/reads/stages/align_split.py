"""Aligning the chunks of a split, which may still be growing. Each rank reads the chunks that it aligns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

from mpiseq.engine.checkpoint import cannot_resume
from mpiseq.engine.job import Job
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import InputError, Stopped
from mpiseq.formats.fastq.reads import Reads
from mpiseq.formats.fastq.split import ChunkFile, Manifest, NoManifest, read_manifest
from mpiseq.formats.sheet.samples import Lane, Sample
from mpiseq.pipelines.reads.stages import chunks
from mpiseq.pipelines.reads.stages.align import (
    STREAM,
    ChunkToAlign,
    StreamedLane,
    align_chunks,
    aligned_checksums,
)
from mpiseq.pipelines.reads.stages.chunks import ChunkSink, chunk_name
from mpiseq.reference import PreparedReference
from mpiseq.storage.urls import Location
from mpiseq.tools.aligners.base import Aligner

_SECONDS_TO_APPEAR = 30


class Split:
    """A split, as last seen."""

    def __init__(self, folder: Location, patience: float) -> None:
        self.folder = folder
        self._patience = patience
        self.manifest: Manifest = read_manifest(folder, min(patience, _SECONDS_TO_APPEAR))
        self._refuse_failure()

    def __str__(self) -> str:
        return str(self.folder)

    def has_chunk(self, lane: int, ordinal: int) -> bool:
        """Waits until that is known."""
        while ordinal >= self.manifest.lanes[lane].chunks and not self.manifest.lanes[lane].complete:
            self._refuse_failure()
            self._await_news()
        return ordinal < self.manifest.lanes[lane].chunks

    def _refuse_failure(self) -> None:
        if self.manifest.state == "failed":
            raise InputError(f"the split in {self} failed: {self.manifest.error}")

    def _await_news(self) -> None:
        try:
            news = read_manifest(self.folder, self._patience, after=self.manifest)
        except NoManifest:
            raise Stopped(
                f"the split in {self} is unfinished and has been silent for {self._patience:g} s. "
                "Run `mpiseq split` again; the same command then resumes the job."
            ) from None
        if news.id != self.manifest.id:
            raise Stopped(f"the split in {self} was started again. The same command resumes the job.")
        self.manifest = news


class _LaneToRead(NamedTuple):
    sample: str
    number: int
    lane: Lane
    place: int
    """In the manifest."""
    checksums: dict[int, int]


@dataclass(frozen=True)
class _StoredChunk(ChunkToAlign):
    file: ChunkFile
    paired: bool
    aligned_checksum: int | None
    out: Path

    def load(self) -> tuple[Reads, int] | None:
        reads = self.file.read(self.paired)
        checksum = crc32(reads.text.data)
        if self.aligned_checksum not in (None, checksum):
            raise cannot_resume(self.out, self.sample, f"the reads in {self.file.location} have changed")
        return (reads, checksum) if self.aligned_checksum is None else None


def align_split(
    job: Job,
    samples: Sequence[Sample],
    reference: PreparedReference,
    aligner: Aligner,
    store: ChunkSink,
    split: Split,
    places: dict[str, list[int]],
) -> None:
    """`places` has each sample's lanes in the manifest. Chunks that may have changed are read and compared."""

    def lanes_to_read() -> Iterator[_LaneToRead]:
        for sample in samples:
            ended = job.checkpoint.results(sample.name, STREAM)
            for number, checksums in enumerate(aligned_checksums(job, sample)):
                before = ended.get(str(number))
                if not (
                    before and (before["stamp"], before["chunks"]) == ([split.manifest.id], len(checksums))
                ):
                    place = places[sample.name][number]
                    yield _LaneToRead(sample.name, number, sample.lanes[number], place, checksums)

    if not (lanes := job.on_root(lambda: list(lanes_to_read()))):
        return
    listed = [split.manifest.lanes[lane.place] for lane in lanes]
    total = sum(lane.chunks for lane in listed) if all(lane.complete for lane in listed) else None
    tasks = (task for lane in lanes if job.world.is_root for task in _tasks(split, lane, job.out))
    align_chunks(job, samples, reference, aligner, store, tasks, total)


def _tasks(split: Split, source: _LaneToRead, out: Path) -> Iterator[Task | Outcome]:
    lane, lane_key = source.lane, Key(source.sample, STREAM, str(source.number))
    try:
        for ordinal in count():
            if not split.has_chunk(source.place, ordinal):
                break
            file = ChunkFile(split.folder, split.manifest.id, source.place, ordinal)
            checksum = source.checksums.get(ordinal)
            yield Task(
                Key(source.sample, chunks.STAGE, chunk_name(source.number, ordinal)),
                _StoredChunk(source.sample, lane.read_group, file, lane.paired, checksum, out),
            )
    except InputError as error:
        yield Outcome(lane_key, error=error)
        return
    listed = split.manifest.lanes[source.place]
    if listed.chunks <= max(source.checksums, default=-1):
        raise cannot_resume(out, source.sample, f"the split in {split} now has fewer chunks")
    yield Outcome(lane_key, StreamedLane(stamp=[split.manifest.id], chunks=listed.chunks, reads=listed.reads))

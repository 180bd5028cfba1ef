"""Streaming FASTQ in chunks to the ranks that align them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from mpiseq.engine.checkpoint import cannot_resume
from mpiseq.engine.job import Job
from mpiseq.engine.queue import ranks_across_hosts
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.engine.world import ROOT
from mpiseq.errors import InputError, Stopped
from mpiseq.formats.fastq.files import file_sizes, lane_stamp
from mpiseq.formats.fastq.reads import Chunk, Reads
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.pipelines.reads.reference import loaded_index
from mpiseq.pipelines.reads.stages import chunks
from mpiseq.pipelines.reads.stages.chunks import AlignedChunk, ChunkSink, chunk_name
from mpiseq.reference import PreparedReference
from mpiseq.system import launch
from mpiseq.tools.aligners.base import Aligner
from mpiseq.tools.duplicates import number_libraries

STREAM = "stream"


class StreamedLane(TypedDict):
    stamp: list[Any] | None
    chunks: int
    reads: int


class _LaneToRead(NamedTuple):
    sample: str
    number: int
    lane: Lane
    sizes: list[int | None]
    stamp: list[Any] | None
    checksums: dict[int, int]
    """Of the chunks that are aligned, by ordinal."""
    chunks: int | None
    """If an earlier launch read the lane to its end."""

    @property
    def is_aligned(self) -> bool:
        return self.chunks == len(self.checksums)


@dataclass(frozen=True)
class ChunkToAlign(ABC):
    sample: str
    read_group: ReadGroup

    @abstractmethod
    def load(self) -> tuple[Reads, int] | None:
        """The reads and their checksum, or None if they turn out to be aligned already."""


@dataclass(frozen=True)
class _StreamedChunk(ChunkToAlign):
    chunk: Chunk
    checksum: int
    quality_offset: int | None

    def load(self) -> tuple[Reads, int]:
        return self.chunk.parse(self.quality_offset), self.checksum


def align(
    job: Job,
    samples: Sequence[Sample],
    reference: PreparedReference,
    aligner: Aligner,
    store: ChunkSink,
    quality_offset: int | None,
) -> None:
    """Align what is not yet aligned. Input that may have changed since is read again, and compared."""
    lanes = job.on_root(lambda: [lane for sample in samples for lane in _lanes_to_read(job, sample)])
    if not lanes:
        return
    # Only the root is sure to be on the host of a pipe.
    readers = job.world.broadcast(lambda: ranks_across_hosts(job.hosts))
    own = [
        lane
        for place, lane in enumerate(lanes)
        if job.world.rank == (ROOT if None in lane.sizes else readers[place % len(readers)])
    ]
    sizes = [size for lane in lanes for size in lane.sizes]
    total = None if None in sizes else sum(filter(None, sizes))
    tasks = chain.from_iterable(_stream(lane, aligner.chunk_bases, quality_offset, job.out) for lane in own)
    needs_index = not all(lane.is_aligned for lane in lanes)
    align_chunks(job, samples, reference, aligner, store, tasks, total, needs_index=needs_index)


def align_chunks(
    job: Job,
    samples: Sequence[Sample],
    reference: PreparedReference,
    aligner: Aligner,
    store: ChunkSink,
    tasks: Iterable[Task | Outcome],
    total_weight: int | None,
    *,
    needs_index: bool = True,
) -> None:
    """Run every rank's `tasks`, each of which carries a ChunkToAlign."""
    libraries = {
        sample.name: number_libraries({group.id: group.library for group in sample.read_groups})[0]
        for sample in samples
    }

    def align_chunk(task: ChunkToAlign) -> AlignedChunk | None:
        if (loaded := task.load()) is None:
            return None
        reads, checksum = loaded
        records, templates = aligner.align(reads, task.read_group)
        return store.save(
            task.sample, records, templates, libraries[task.sample], bases=reads.bases, checksum=checksum
        )

    def on_result(outcome: Outcome) -> None:
        if outcome.result is None:
            meter.skip(outcome.weight)
            return
        job.checkpoint.record(outcome.key, outcome.result, outcome.line)
        if outcome.key.stage == chunks.STAGE:
            meter.advance(outcome.weight, outcome.result["counts"]["reads"])

    with contextlib.ExitStack() as stack:
        if needs_index:
            stack.enter_context(loaded_index(job, aligner, reference))
        with job.stage("align", total_weight, "reads") as meter:
            job.run_tasks(tasks, align_chunk, on_result, makes_lines=True)


def aligned_checksums(job: Job, sample: Sample) -> list[dict[int, int]]:
    """For each lane, those of the chunks that are aligned, by ordinal."""
    checksums: list[dict[int, int]] = [{} for _ in sample.lanes]
    for name, chunk in job.checkpoint.results(sample.name, chunks.STAGE).items():
        number, ordinal = map(int, name.split("."))
        checksums[number][ordinal] = chunk["checksum"]
    return checksums


def _lanes_to_read(job: Job, sample: Sample) -> Iterator[_LaneToRead]:
    checksums = aligned_checksums(job, sample)
    for number, lane in enumerate(sample.lanes):
        sizes = file_sizes(lane)
        # What has no stamp, such as a pipe, is taken to be the same within one command only.
        stamp = lane_stamp(lane) or [launch.command_name()]
        before: StreamedLane | None = job.checkpoint.results(sample.name, STREAM).get(str(number))
        count = before["chunks"] if before else None
        to_read = _LaneToRead(sample.name, number, lane, sizes, stamp, checksums[number], count)
        if before and to_read.is_aligned and stamp == before["stamp"]:
            continue
        pipes = [file for file in lane.files if isinstance(file, Path) and not file.is_file()]
        if pipes and launch.is_relaunch():
            raise Stopped(
                f"the launch was lost while it read the pipe {pipes[0]}, which cannot be read again. "
                "The same command resumes the job, if the pipe is fed from its start."
            )
        yield to_read


def _stream(
    source: _LaneToRead, chunk_bases: int, quality_offset: int | None, out: Path
) -> Iterator[Task | Outcome]:
    lane = source.lane
    lane_key = Key(source.sample, STREAM, str(source.number))
    count = records = reads = 0

    def changed() -> Exception:
        files = " and ".join(map(str, lane.files))
        return cannot_resume(out, source.sample, f"the reads in {files} have changed after record {records}")

    try:
        stream = stream_chunks(lane, chunk_bases)
        for ordinal, (chunk, weight) in enumerate(stream):
            key = Key(source.sample, chunks.STAGE, chunk_name(source.number, ordinal))
            checksum = chunk.checksum()
            records = chunk.first_record
            if source.checksums.get(ordinal, checksum) != checksum or ordinal == source.chunks:
                raise changed()
            if ordinal in source.checksums:
                yield Outcome(key, weight=weight)
            else:
                payload = _StreamedChunk(source.sample, lane.read_group, chunk, checksum, quality_offset)
                yield Task(key, payload, weight)
            count += 1
            reads += chunk.templates * (1 + lane.paired)
    except InputError as error:
        yield Outcome(lane_key, error=error)
        return
    if count <= max(source.checksums, default=-1):
        raise changed()
    yield Outcome(lane_key, StreamedLane(stamp=source.stamp, chunks=count, reads=reads))

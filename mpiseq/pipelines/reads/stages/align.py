"""Streaming FASTQ in chunks to the ranks that align them."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mpiseq.engine.stage import QueuedStage, Results
from mpiseq.engine.tasks import FINISHED, Key, Outcome, Stream, Task
from mpiseq.errors import InputError, Stopped, cannot_resume
from mpiseq.formats.fastq.files import file_sizes, lane_stamp
from mpiseq.formats.fastq.reads import Chunk, Reads
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup
from mpiseq.options import Settings
from mpiseq.pipelines.reads.chunks import STAGE, STREAM, AlignedChunk, StreamedLane, chunk_name
from mpiseq.pipelines.reads.reference import loaded_index
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.stages.chunking import MakeChunks
from mpiseq.pipelines.reads.steps import ReadStep
from mpiseq.system import launch
from mpiseq.tools.aligners import AlignOptions, make_aligner


@dataclass(frozen=True)
class ChunkToAlign(ABC):
    sample: str
    read_group: ReadGroup

    @abstractmethod
    def load(self) -> tuple[Reads, int] | None:
        """The reads and their checksum, or None if they turn out to be aligned already."""


class LaneToRead(NamedTuple):
    sample: str
    number: int
    lane: Lane
    stamp: list[Any]
    checksums: dict[int, int]
    """Of the chunks that are aligned, by ordinal."""
    chunks: int | None
    """If an earlier launch read the lane to its end."""

    def chunk_key(self, ordinal: int) -> Key:
        return Key(self.sample, STAGE, chunk_name(self.number, ordinal))

    @property
    def key(self) -> Key:
        return Key(self.sample, STREAM, str(self.number))


class Align(MakeChunks, QueuedStage[ReadsPipeline]):
    """Input that may have changed since it was aligned is read again, and compared."""

    checks_finished = True
    options: AlignOptions

    def __init__(self, pipeline: ReadsPipeline) -> None:
        super().__init__(pipeline)
        self.aligner = make_aligner(self.options, pipeline.prepared, self.job.threads.count, self.job.scratch)
        self.tasks_at_once = self.aligner.tasks_at_once
        pipeline.header_lines.append(self.aligner.header_line)
        pipeline.tools[self.aligner.name] = self.aligner.version
        self._needs_index = False
        self._index: contextlib.ExitStack | None = None

    def facts(self, group: str) -> Settings:
        lanes = self.pipeline.samples[group].lanes
        return {
            **super().facts(group),
            **self.facts_of_input(lanes),
            "pairing": [lane.paired for lane in lanes],
            "the .alt file's digest": self.pipeline.prepared.alt_digest,
            "the aligner's version": self.aligner.version,
            "--chunk-bases": self.aligner.chunk_bases,
        }

    def facts_of_input(self, lanes: tuple[Lane, ...]) -> Settings:
        return {
            "the size of the FASTQ files": [file_sizes(lane) for lane in lanes],
            "--phred64": self.options.quality_offset == 64,
        }

    def stamp(self, lane: Lane) -> list[Any]:
        """What has none, such as a pipe, is taken to be the same within one command only."""
        return lane_stamp(lane) or [launch.command_name()]

    def plan(self, group: str, results: Results) -> Iterator[Stream | Outcome]:
        lanes, ended = self.pipeline.samples[group].lanes, results[STREAM]
        stamps = list(map(self.stamp, lanes))
        is_same = [stamp == ended.get(str(number), {}).get("stamp") for number, stamp in enumerate(stamps)]
        if all(is_same) and results[FINISHED[0]]:
            return
        checksums: list[dict[int, int]] = [{} for _ in lanes]
        for name, chunk in results[STAGE].items():
            number, ordinal = map(int, name.split("."))
            checksums[number][ordinal] = chunk["checksum"]
        for number, lane in enumerate(lanes):
            count = ended.get(str(number), {}).get("chunks")
            is_aligned = count == len(checksums[number])
            self._needs_index |= not is_aligned
            if not (is_aligned and is_same[number]):
                source = LaneToRead(group, number, lane, stamps[number], checksums[number], count)
                yield from self.stream(source, results)

    def stream(self, source: LaneToRead, results: Results) -> Iterator[Stream | Outcome]:
        pipes = [file for file in source.lane.files if isinstance(file, Path) and not file.is_file()]
        if pipes:
            opened = source.key._replace(stage="pipe")
            if results[opened.stage].get(opened.task) == source.stamp and launch.is_relaunch():
                raise Stopped(
                    f"the launch was lost while it read the pipe {pipes[0]}, which cannot be read again. "
                    "The same command resumes the job, if the pipe is fed from its start."
                )
            yield Outcome(opened, source.stamp)
        size = None if pipes else sum(filter(None, file_sizes(source.lane)))
        read = partial(_stream, source, self.aligner.chunk_bases, self.options.quality_offset, self.job.out)
        yield Stream(read, size, stays_on_root=bool(pipes))  # Only the root is sure to be on a pipe's host.

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """The index stays loaded from the first window to the last."""
        job = self.job
        if not self._index and job.world.broadcast(lambda: self._needs_index):
            begun, built_before = time.time(), sum(job.progress.step_seconds.values())
            self._index = contextlib.ExitStack()
            self._index.enter_context(loaded_index(job, self.aligner, self.pipeline.prepared))
            building = sum(job.progress.step_seconds.values()) - built_before
            job.sizes["index_load_seconds"] = max(0, time.time() - begun - building)
        yield
        if self._index and self.pipeline.is_last_window:
            self._index.close()

    def run(self, task: ChunkToAlign) -> AlignedChunk | None:
        if (loaded := task.load()) is None:
            return None
        (reads, checksum), sample = loaded, self.pipeline.samples[task.sample]
        for step in self.steps_of(ReadStep):
            reads = step.apply(sample, reads)
        records, templates = self.aligner.align(reads, task.read_group)
        return self.save(sample, records, templates, bases=reads.bases, checksum=checksum)

    def count(self, outcome: Outcome) -> int:
        return int(outcome.result["counts"]["reads"])


@dataclass(frozen=True)
class _StreamedChunk(ChunkToAlign):
    chunk: Chunk
    checksum: int
    quality_offset: int | None

    def load(self) -> tuple[Reads, int]:
        return self.chunk.parse(self.quality_offset), self.checksum


def _stream(
    source: LaneToRead, chunk_bases: int, quality_offset: int | None, out: Path
) -> Iterator[Task | Outcome]:
    lane = source.lane
    count = records = reads = 0

    def changed() -> Exception:
        files = " and ".join(map(str, lane.files))
        return cannot_resume(out, source.sample, f"the reads in {files} have changed after record {records}")

    try:
        for ordinal, (chunk, weight) in enumerate(stream_chunks(lane, chunk_bases)):
            checksum = chunk.checksum()
            records = chunk.first_record
            if source.checksums.get(ordinal, checksum) != checksum or ordinal == source.chunks:
                raise changed()
            if ordinal in source.checksums:
                yield Outcome(source.chunk_key(ordinal), weight=weight)
            else:
                payload = _StreamedChunk(source.sample, lane.read_group, chunk, checksum, quality_offset)
                yield Task(source.chunk_key(ordinal), payload, weight)
            count += 1
            reads += chunk.templates * (1 + lane.paired)
    except InputError as error:
        yield Outcome(source.key, error=error)
        return
    if count <= max(source.checksums, default=-1):
        raise changed()
    yield Outcome(source.key, StreamedLane(stamp=source.stamp, chunks=count, reads=reads))

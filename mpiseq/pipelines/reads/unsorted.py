"""From reads to alignments in input order. Each chunk becomes a piece of the output as soon as it is aligned."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from mpiseq.arrays import U32
from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob, Store
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import Sample
from mpiseq.options import Settings
from mpiseq.pipelines import gather, resume
from mpiseq.pipelines.gather import Outputs, PiecedFile
from mpiseq.pipelines.reads import reference, room
from mpiseq.pipelines.reads.encodings import Piece, RecordEncoding, RecordOptions, record_encoding
from mpiseq.pipelines.reads.outputs import summarise, with_statistics
from mpiseq.pipelines.reads.sources import AlignmentInput, FastqInput, open_source
from mpiseq.pipelines.reads.stages import chunks, statistics
from mpiseq.storage.urls import Location
from mpiseq.tools.duplicates import ReadGroupKey
from mpiseq.tools.qc.reads import Axis, count_reads
from mpiseq.tools.qc.statistics import Statistics


@dataclass(frozen=True)
class UnsortedOptions:
    reference: Path
    index_dir: Path | None
    reads: FastqInput | AlignmentInput
    records: RecordOptions
    merge: bool
    results: Location | None


def run_unsorted(job: Job, options: UnsortedOptions) -> None:
    prepared = reference.prepare(job, options.reference, options.index_dir)
    source = open_source(job, options.reads, prepared)
    encoding = record_encoding(prepared.open(), options.records, job.scratch)
    axis = Axis(prepared.contigs)
    samples = {sample.name: sample for sample in source.samples}
    header = lru_cache(len(samples))(lambda name: source.header(samples[name], is_sorted=False))

    def settings(sample: Sample) -> dict[str, Settings]:
        return {
            chunks.STAGE: {**source.settings(sample), "--unsorted": True, **options.records.settings},
            gather.STAGE: {"--no-merge": not options.merge},
        }

    def outputs(sample: Sample) -> Outputs:
        pieces = [chunk["piece"] for chunk in chunks.stored_chunks(job.checkpoint, sample.name)]
        merged = PiecedFile.of(sample.name, encoding, header(sample.name), pieces)
        parts = [
            PiecedFile(f"{sample.name}.part-{number:06}{encoding.suffix}", merged.header, [piece], encoding)
            for number, piece in enumerate(pieces)
        ]
        summary = summarise(job.checkpoint, sample, pieces, options.records)
        files = [merged] if options.merge else parts
        return with_statistics(Outputs(sample.name, summary, files), sums.get(sample.name), axis)

    resume.open_out(job, source.samples, settings)
    room.warn_if_out_is_small(job, options.reads, source.samples, is_sorted=False)
    source.make_chunks(job.surviving(source.samples), _PieceSink(job.store, encoding, header, axis))
    aligned = resume.unfinished(job, source.samples)
    sums = statistics.add_up(
        job, [s.name for s in aligned], lambda name: chunks.stored_chunks(job.checkpoint, name)
    )
    gather.gather(job, job.threads.run(lambda: list(map(outputs, aligned))) if job.world.is_root else [])
    resume.close_out(job, source.samples, asdict(options), source.tools, options.results)


class _EncodedChunk(chunks.AlignedChunk):
    piece: Piece
    statistics: Blob


@dataclass(frozen=True)
class _PieceSink:
    store: Store
    encoding: RecordEncoding
    header: Callable[[str], str]
    axis: Axis

    def save(
        self,
        sample: str,
        records: Records,
        templates: U32,
        read_groups: list[ReadGroupKey],
        *,
        bases: int,
        checksum: int,
    ) -> _EncodedChunk:
        counted = Statistics()
        count_reads(counted, self.axis, records, records)
        with self.store.open_log(sample, "pieces") as writer:
            piece = self.encoding.write(writer, [records], self.header(sample))
            blob = writer.end_blob(counted.to_bytes())
        return _EncodedChunk(
            checksum=checksum,
            counts=chunks.count_reads(records, templates, bases),
            piece=piece,
            statistics=blob,
        )

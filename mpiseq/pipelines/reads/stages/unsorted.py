"""Alignments in input order: each chunk becomes a piece of the output as soon as it is aligned."""

from dataclasses import dataclass

from mpiseq.arrays import U32
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import Part, Results
from mpiseq.engine.store import Blob
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import Sample
from mpiseq.options import Options, option
from mpiseq.pipelines.reads.chunks import AlignedChunk, stored_chunks
from mpiseq.pipelines.reads.encodings import Piece, RecordOptions
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.stages.chunking import ChunkSink, check_nothing_lost
from mpiseq.tools.qc.reads import count_reads
from mpiseq.tools.qc.statistics import Statistics


class _EncodedChunk(AlignedChunk):
    piece: Piece
    statistics: Blob


class SavePiece(ChunkSink):
    name = "saving pieces"
    options: RecordOptions

    def save(
        self, sample: Sample, name: str, records: Records, templates: U32, chunk: AlignedChunk
    ) -> _EncodedChunk:
        counted = Statistics()
        count_reads(counted, self.pipeline.axis, self.pipeline.lanes(sample.name), records, records)
        with self.job.store.open_log(sample.name, "pieces") as writer:
            piece = self.pipeline.encoding.write(writer, writer, [records], self.pipeline.header(sample.name))
            return _EncodedChunk(**chunk, piece=piece, statistics=writer.end_blob(counted.to_bytes()))


@dataclass(frozen=True)
class MergeOptions(Options):
    heading = RecordOptions.heading
    merge: bool = option("--no-merge", default=True, help="like --unsorted, with one file for each chunk")


class JoinPieces(Part[ReadsPipeline]):
    name = "joining pieces"
    options: MergeOptions

    def describe(self, outputs: Outputs, results: Results) -> None:
        encoding, sample = self.pipeline.encoding, outputs.group
        header = encoding.encode_header(self.pipeline.header(sample))
        chunks = stored_chunks(results)
        check_nothing_lost(outputs, results, int(chunks.column("piece.count").sum()), encoding.options)
        if self.options.merge:
            blobs, sizes = chunks.field("piece", "data"), chunks.column("piece.data")
            outputs.joined.append(encoding.file(sample, header, [])._replace(blobs=blobs, known_sizes=sizes))
        else:
            outputs.joined += [
                encoding.file(f"{sample}.part-{n:06}", header, [piece])
                for n, piece in enumerate(chunks.field("piece"))
            ]

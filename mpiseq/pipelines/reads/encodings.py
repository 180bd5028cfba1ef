"""The formats of outputs: how a region becomes a piece, and what a file of such pieces needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal, TypedDict

import numpy as np

from mpiseq.arrays import I64
from mpiseq.engine.outputs import JoinedFile, JoinedIndex
from mpiseq.engine.store import Blob, BlobSink, BlobWriter
from mpiseq.formats import bgzf, cram
from mpiseq.formats.bam import sam
from mpiseq.formats.bam.records import UNMAPPED, Records, Spans
from mpiseq.formats.bgzf.pieces import PieceIndex, PieceWriter, Scheme, bam_index, vcf_index
from mpiseq.formats.fasta.reference import Reference
from mpiseq.options import Heading, Options, option
from mpiseq.tools.callers.base import Calls
from mpiseq.tools.cram_pieces import write_cram_piece

Write = Callable[[bytes], object]


class Piece(TypedDict):
    data: Blob
    index: Blob
    count: int


class Encoding(ABC):
    suffix: str
    end: ClassVar[bytes] = bgzf.EOF
    index_suffix: str | None = None

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._scheme = Scheme.for_contigs(reference.contigs)

    @abstractmethod
    def encode_header(self, text: str) -> bytes: ...

    def merge_index(self, header_size: int, indexes: Iterable[bytes]) -> bytes:
        raise TypeError(f"a {self.suffix} file has no index")

    def file(self, stem: str, header: bytes, pieces: Sequence[Piece]) -> JoinedFile:
        """`header` is encoded."""
        name, index = stem + self.suffix, None
        if self.index_suffix:
            blobs = [piece["index"] for piece in pieces]
            others = [name + ".csi", name.rpartition(".")[0] + self.index_suffix]
            index = JoinedIndex(
                name + self.index_suffix, blobs, partial(self.merge_index, len(header)), others
            )
        return JoinedFile(name, [piece["data"] for piece in pieces], header, self.end, index)


@dataclass(frozen=True)
class RecordOptions(Options):
    heading, section = Heading("output"), "records"
    format: Literal["bam", "cram", "sam"] = option(
        default="bam",
        switches={"--sam": ("sam", "instead of BAM"), "--cram": ("cram", "instead of BAM")},
        known_as="the format",
    )
    is_sorted: bool = option(
        "--unsorted", default=True, compared=False, help="keep the input's order, and mark no duplicates"
    )
    drop_unmapped: bool = option(
        "--drop-unmapped", default=False, help="leave out the reads that did not map"
    )


class RecordEncoding(Encoding):
    def __init__(self, reference: Reference, options: RecordOptions, scratch: Path) -> None:
        super().__init__(reference)
        self.options = options
        self.suffix = f".{options.format}"
        self._scratch = scratch

    def write(self, data: BlobSink, log: BlobWriter, batches: Iterable[Records], header: str) -> Piece:
        wanted = map(Records.without_unmapped, batches) if self.options.drop_unmapped else batches
        return _end_piece(data, log, *self._encode(wanted, data.write, header))

    @abstractmethod
    def _encode(self, batches: Iterable[Records], write: Write, header: str) -> tuple[bytes, int]:
        """Returns the piece's part of the index, and its number of records."""


def record_encoding(reference: Reference, options: RecordOptions, scratch: Path) -> RecordEncoding:
    kinds: dict[str, type[_UnsortedBam | _Cram | _Sam]] = {
        "bam": _Bam if options.is_sorted else _UnsortedBam,
        "cram": _Cram,
        "sam": _Sam,
    }
    return kinds[options.format](reference, options, scratch)


class _UnsortedBam(RecordEncoding):
    def encode_header(self, text: str) -> bytes:
        return bgzf.compress(sam.bam_header(self._reference.contigs, text))

    def _encode(self, batches: Iterable[Records], write: Write, header: str) -> tuple[bytes, int]:
        # An unsorted file is on its way to another program, so its size matters less.
        return b"", _write_each(batches, lambda records: write(bgzf.compress(records.data, bgzf.FASTEST)))


class _Bam(_UnsortedBam):
    def __init__(self, reference: Reference, options: RecordOptions, scratch: Path) -> None:
        super().__init__(reference, options, scratch)
        self.index_suffix = self._scheme.bam_suffix

    def merge_index(self, header_size: int, indexes: Iterable[bytes]) -> bytes:
        return bam_index(
            self._scheme, self._reference.contigs, header_size, map(PieceIndex.from_bytes, indexes)
        )

    def _encode(self, batches: Iterable[Records], write: Write, header: str) -> tuple[bytes, int]:
        piece = PieceWriter(write, self._scheme)
        for records in batches:
            piece.add(records.data, records.offsets, records.spans(), records.flags() & UNMAPPED == 0)
        index = piece.finish()
        return index.to_bytes(), index.count


class _Cram(RecordEncoding):
    end = cram.CRAM_EOF

    def __init__(self, reference: Reference, options: RecordOptions, scratch: Path) -> None:
        super().__init__(reference, options, scratch)
        self.index_suffix = ".crai" if options.is_sorted else None

    def encode_header(self, text: str) -> bytes:
        return cram.cram_header(text, self._reference)

    def merge_index(self, header_size: int, indexes: Iterable[bytes]) -> bytes:
        return cram.cram_index(header_size, indexes)

    def _encode(self, batches: Iterable[Records], write: Write, header: str) -> tuple[bytes, int]:
        return write_cram_piece(
            batches, write, header, self._reference, self._scratch, self.options.is_sorted
        )


class _Sam(RecordEncoding):
    end = b""

    def encode_header(self, text: str) -> bytes:
        return text.encode()

    def _encode(self, batches: Iterable[Records], write: Write, header: str) -> tuple[bytes, int]:
        return b"", _write_each(batches, lambda records: write(self._lines(records)))

    def _lines(self, records: Records) -> bytes:
        """htslib is told only of the contigs that they name, since a reference may have a great many."""
        named, contigs = records.named_contigs(), self._reference.contigs
        numbers = np.zeros(len(contigs), np.int64)
        numbers[named] = np.arange(len(named))
        return sam.format_sam(
            [contigs[number] for number in named] or contigs[:1], records.with_contigs(numbers)
        )


class Vcf(Encoding):
    suffix = ".vcf.gz"

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference)
        self.index_suffix = self._scheme.vcf_suffix

    def encode_header(self, text: str) -> bytes:
        return bgzf.compress(text.encode())

    def merge_index(self, header_size: int, indexes: Iterable[bytes]) -> bytes:
        return vcf_index(
            self._scheme, self._reference.contigs, header_size, map(PieceIndex.from_bytes, indexes)
        )

    def write(self, data: BlobSink, log: BlobWriter, calls: Calls) -> Piece:
        return self.write_batches(data, log, [(calls.data, calls.offsets, calls.spans)])

    def write_batches(
        self, data: BlobSink, log: BlobWriter, batches: Iterable[tuple[bytes, I64, Spans]]
    ) -> Piece:
        """Each is some text, with the offsets and spans of its lines."""
        piece = PieceWriter(data.write, self._scheme)
        for batch in batches:
            piece.add(*batch)
        index = piece.finish()
        return _end_piece(data, log, index.to_bytes(), index.count)


class Gvcf(Vcf):
    suffix = ".g.vcf.gz"


def _write_each(batches: Iterable[Records], write: Callable[[Records], object]) -> int:
    count = 0
    for records in batches:
        write(records)
        count += len(records)
    return count


def _end_piece(data: BlobSink, log: BlobWriter, index: bytes, count: int) -> Piece:
    return Piece(data=data.end_blob(), index=log.end_blob(index), count=count)

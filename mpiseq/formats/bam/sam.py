"""SAM and BAM headers, and SAM text as packed records."""

import gzip
import io
import os
import struct
from collections.abc import Iterable, Sequence

from mpiseq import __version__
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import AltContig, Contig

_INTEGER = struct.Struct("<i")


def header_text(contigs: Sequence[Contig], lines: Iterable[str], *, is_sorted: bool = True) -> str:
    """A header that holds nothing that differs between runs with the same result."""
    return "\n".join(
        [
            "@HD\tVN:1.6\t" + ("SO:coordinate" if is_sorted else "SO:unsorted\tGO:query"),
            *map(_sequence_line, contigs),
            *lines,
            f"@PG\tID:mpiseq\tPN:mpiseq\tVN:{__version__}\n",
        ]
    )


def _sequence_line(contig: Contig) -> str:
    alternate = "\tAH:*" if isinstance(contig, AltContig) else ""
    return f"@SQ\tSN:{contig.name}\tLN:{contig.length}\tM5:{contig.md5}{alternate}"


def bam_header(contigs: Sequence[Contig], text: str) -> bytes:
    def sized(content: bytes) -> bytes:
        return _INTEGER.pack(len(content)) + content

    references = (sized(contig.name.encode() + b"\0") + _INTEGER.pack(contig.length) for contig in contigs)
    return b"".join([b"BAM\1", sized(text.encode()), _INTEGER.pack(len(contigs)), *references])


def bam_header_size(content: bytes) -> int:
    """Where the records start in an uncompressed BAM file."""
    at = 8 + _INTEGER.unpack_from(content, 4)[0]
    (references,) = _INTEGER.unpack_from(content, at)
    at += 4
    for _ in range(references):
        at += 8 + _INTEGER.unpack_from(content, at)[0]
    return int(at)


def parse_sam(text: bytes) -> tuple[list[tuple[str, int]], Records]:
    """The contigs in a SAM file's header, and its records. Raises ValueError if it is malformed."""
    contigs, blocks = _convert([text], "wb0")
    with gzip.GzipFile(fileobj=io.BytesIO(blocks)) as bam:
        content = bam.read()
    return contigs, Records.parse(memoryview(content)[bam_header_size(content) :])


def format_sam(contigs: Sequence[Contig], records: Records) -> bytes:
    """The records as lines of SAM."""
    _, text = _convert([bam_header(contigs, ""), records.data.data], "w")
    return text


def _convert(content: Iterable[bytes | memoryview], mode: str) -> tuple[list[tuple[str, int]], bytes]:
    """The contigs of a SAM or BAM file, and the file as htslib writes it in `mode`. SAM gets no header."""
    import pysam

    with open(os.memfd_create("source"), "w+b") as source, open(os.memfd_create("target"), "w+b") as target:
        source.writelines(content)
        source.flush()
        try:
            with (
                pysam.AlignmentFile(f"/proc/self/fd/{source.fileno()}", check_sq=False) as reader,
                pysam.AlignmentFile(
                    f"/proc/self/fd/{target.fileno()}",
                    mode,
                    template=reader,
                    add_sam_header=False,
                ) as writer,
            ):
                contigs = list(zip(reader.references, reader.lengths, strict=True))
                for record in reader.fetch(until_eof=True):
                    writer.write(record)
        except OSError as error:
            raise ValueError(str(error)) from error
        return contigs, target.read()

"""A sorted CRAM 3.0 file written in pieces, and indexed without being read again.

The file is `cram_header`, the pieces end to end, and `CRAM_EOF`. htslib encodes each piece in a child process.
"""

import gzip
import os
import struct
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Final, NamedTuple

from mpiseq.arrays import equal_runs
from mpiseq.errors import DamageError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import bam_header
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.system.worker_process import WorkerProcess

CRAM_EOF: Final = bytes.fromhex(
    "0f000000ffffffff0fe0454f4600000000010005bdd94f0001000606010001000100ee63014b"
)

_FILE_DEFINITION: Final = b"CRAM\3\0" + bytes(20)
_INTEGER: Final = struct.Struct("<i")
_INDEX_FORMAT: Final = b"mpiseqC1"
_INDEX_HEADER: Final = struct.Struct("<8sq")
_OFFSET_COLUMN: Final = 3
_COPY_BYTES: Final = 1 << 20

_thread = threading.local()


class Container(NamedTuple):
    start: int
    end: int
    records: int
    bases: int


def cram_header(header_text: str, reference: Reference) -> bytes:
    """The file definition and the header's container. htslib's own would hold the path of our FASTA."""
    if missing := [name for name, _, md5 in reference.contigs if not md5]:
        raise ValueError(f"CRAM needs the checksum of contig {missing[0]}")
    text = header_text.encode()
    content = _INTEGER.pack(len(text)) + text
    # Method (raw), content type (file header) and content id, then the stored and the raw size.
    block = _with_crc(bytes(3) + 2 * _itf8(len(content)) + content)
    # Contig, start, span, records, record counter and bases, then one block with its landmark.
    container = _with_crc(_INTEGER.pack(len(block)) + bytes(6) + b"\1\1\0")
    return _FILE_DEFINITION + container + block


def write_cram_piece(
    batches: Iterable[Records],
    write: Callable[[bytes], object],
    header_text: str,
    reference: Reference,
    scratch: Path,
    is_sorted: bool = True,
) -> tuple[bytes, int]:
    """Write records as containers. Returns what `cram_index` needs if they are sorted, and their number."""
    with tempfile.TemporaryDirectory(dir=scratch.absolute()) as name:
        folder = Path(name)
        count = 0
        covered: dict[int, tuple[int, int]] = {}
        with (folder / "piece.bam").open("wb") as bam:
            bam.write(bam_header(reference.contigs, header_text))
            for records in batches:
                bam.write(records.data.data)
                count += len(records)
                _cover(covered, records)
        if not count:
            return _INDEX_HEADER.pack(_INDEX_FORMAT, 0), 0
        stretches = [(reference.contigs[contig], *span) for contig, span in covered.items()]
        run_in_child(scratch, _encode, folder, reference.fasta.absolute(), stretches if is_sorted else None)
        with (folder / "piece.cram").open("rb") as cram:
            start, *_, end = (container.start for container in containers(cram))
            cram.seek(start)
            for at in range(start, end, _COPY_BYTES):
                write(cram.read(min(_COPY_BYTES, end - at)))
        rows = gzip.decompress((folder / "piece.cram.crai").read_bytes()) if is_sorted else b""
    return _INDEX_HEADER.pack(_INDEX_FORMAT, end - start) + _shifted(rows, -start), count


def cram_index(header_size: int, indexes: Iterable[bytes]) -> bytes:
    """The `.crai` of a file in which the pieces with these indexes follow `header_size` bytes."""
    rows = []
    offset = header_size
    for index in indexes:
        if len(index) < _INDEX_HEADER.size or not index.startswith(_INDEX_FORMAT):
            raise DamageError("a piece's saved index is damaged or from another version; use --restart")
        rows.append(_shifted(index[_INDEX_HEADER.size :], offset))
        offset += _INDEX_HEADER.unpack_from(index)[1]
    return gzip.compress(b"".join(rows), mtime=0)


def containers(cram: BinaryIO) -> Iterator[Container]:
    """Those of a CRAM 3 file that follow the header's, the EOF container too. Raises ValueError at damage."""
    size = cram.seek(0, os.SEEK_END)
    container = _container_at(cram, len(_FILE_DEFINITION))
    while container.end != size:
        container = _container_at(cram, container.end)
        yield container


def run_in_child(scratch: Path, function: Callable[..., Any], *arguments: object) -> Any:
    """Call a module's function in this thread's own child, because pysam's samtools holds the GIL."""
    worker: WorkerProcess | None = getattr(_thread, "worker", None)
    if worker is None or worker.folder != scratch.absolute():
        if worker:
            worker.close()
        worker = _thread.worker = WorkerProcess(scratch)
    return worker.run(f"{function.__module__}:{function.__name__}", *arguments)


def look_for_references_in(folder: Path) -> None:
    """In a child: enter a folder, and keep htslib from looking for a contig's checksum anywhere else."""
    os.chdir(folder)
    os.environ["REF_PATH"] = "./%s"
    os.environ.pop("REF_CACHE", None)


def _container_at(cram: BinaryIO, offset: int) -> Container:
    cram.seek(offset)
    header = bytearray(cram.read(_INTEGER.size))

    def number(most_extra_bytes: int) -> int:
        """ITF-8 or LTF-8, in which leading ones count the bytes that follow. Exact below 2^28."""
        first = cram.read(1)
        if not first:
            raise ValueError(f"the container at byte {offset} is cut short")
        extra = min(most_extra_bytes, 8 - (first[0] ^ 0xFF).bit_length())
        rest = cram.read(extra)
        header.extend(first + rest)
        return (first[0] & 0x7F >> extra) << 8 * extra | int.from_bytes(rest, "big")

    _contig, _start, _span, records, _counter, bases, _blocks, landmarks = map(
        number, (4, 4, 4, 4, 8, 8, 4, 4)
    )
    for _ in range(min(landmarks, 1 << 16)):
        number(4)
    if _with_crc(bytes(header)) != header + cram.read(4):
        raise ValueError(f"the container at byte {offset} has a wrong checksum")
    return Container(offset, cram.tell() + int.from_bytes(header[: _INTEGER.size], "little"), records, bases)


def _itf8(value: int) -> bytes:
    """The shortest form, which htslib assumes when it skips the header's padding."""
    for extra in range(4):
        if value < 1 << 7 * (extra + 1):
            return ((0xFF00 >> extra & 0xFF) << 8 * extra | value).to_bytes(extra + 1, "big")
    return (0xF << 28 | value >> 4).to_bytes(4, "big") + bytes([value & 0xF])


def _with_crc(content: bytes) -> bytes:
    return content + struct.pack("<I", zlib.crc32(content))


def _shifted(rows: bytes, distance: int) -> bytes:
    table = [row.split(b"\t") for row in rows.splitlines()]
    for fields in table:
        fields[_OFFSET_COLUMN] = b"%d" % (int(fields[_OFFSET_COLUMN]) + distance)
    return b"".join(b"\t".join(fields) + b"\n" for fields in table)


def _cover(covered: dict[int, tuple[int, int]], records: Records) -> None:
    """Widen each contig's stretch to hold these records."""
    contigs, starts, ends = records.spans()
    for first, stop in equal_runs(contigs):
        if (contig := int(contigs[first])) >= 0:
            start, end = covered.get(contig, (max(0, int(starts[first])), 0))
            covered[contig] = start, max(end, int(ends[first:stop].max()))


def _encode(folder: Path, fasta: Path, stretches: Sequence[tuple[Contig, int, int]] | None) -> None:
    """In a child: turn piece.bam into piece.cram and its index.

    From a FASTA, htslib would load and checksum a whole chromosome for each piece. A file that is named by
    the checksum it only maps, so it gets sparse ones that hold just the bases under the piece. Unsorted
    records, which have no `stretches`, lie all over the genome, so they are stored with all their bases.
    """
    import pysam

    look_for_references_in(folder)
    with pysam.FastaFile(str(fasta)) as bases:
        for contig, start, end in stretches or ():
            # Identical contigs share a file.
            with open(os.open(contig.md5, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as sparse:
                sparse.truncate(contig.length)
                sparse.seek(start)
                for at in range(start, min(end, contig.length), _COPY_BYTES):
                    sparse.write(bases.fetch(contig.name, at, min(end, at + _COPY_BYTES)).upper().encode())
    layout = ["cram,version=3.0,no_ref=1"] if stretches is None else ["cram,version=3.0", "--write-index"]
    output = ["--output-fmt", *layout, "-o", "piece.cram"]
    pysam.samtools.view("--no-PG", *output, "piece.bam", catch_stdout=False)

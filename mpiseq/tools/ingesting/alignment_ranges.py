"""Reading a BAM or CRAM file in byte ranges that need nothing from one another, not even an index."""

import gzip
import struct
import tempfile
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import deflate
import numpy as np

from mpiseq.arrays import cut_by_size
from mpiseq.errors import InputError
from mpiseq.formats import bgzf, cram
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import bam_header_size
from mpiseq.system import traffic
from mpiseq.tools import htslib
from mpiseq.tools.ingesting import _alignments
from mpiseq.tools.ingesting.alignments import AlignedInput, damaged, primary_bases

_BLOCK_HEADER: Final = struct.Struct("<4s6x6sH")
_BLOCK_FOOTER: Final = struct.Struct("<II")
_BLOCK_MAGIC: Final = bgzf.EOF[:4], bgzf.EOF[10:16]
_LARGEST_BLOCK: Final = 1 << 16
_LARGEST_READ: Final = 256 << 10
_SAMPLED_BLOCKS: Final = 64
_BYTES_BESIDES_BASES: Final = 130
_LONGEST_RECORD: Final = 64 << 20
_LARGEST_CONTAINER: Final = 256 << 20


class ByteRange(NamedTuple):
    """Owns the records that start in the blocks or containers that start in it."""

    start: int
    stop: int
    first_record: int | None = None
    """In a BAM file, the virtual offset of the first record from `start` on. Unless known, it is guessed."""


class Extent(NamedTuple):
    """Where the records that were read start and end, as virtual offsets."""

    start: int
    end: int


class RangeReader(ABC):
    """Threads may share one."""

    def __init__(self, source: AlignedInput) -> None:
        self._source = source

    @abstractmethod
    def survey(self, range_bytes: int) -> tuple[list[ByteRange], int]:
        """Ranges of about this many unpacked bytes, and an estimate of all that follows from the file alone."""

    @abstractmethod
    def read(self, part: ByteRange) -> tuple[Records, Extent | None]:
        """With a guessed start, neither the records nor an InputError count until `correct` agrees."""

    def correct(self, parts: Sequence[ByteRange], extents: Sequence[Extent | None]) -> list[ByteRange] | None:
        """None if the ranges gave each record once. Otherwise ranges that will."""
        return None


def range_reader(source: AlignedInput, fasta: Path, scratch: Path) -> RangeReader:
    return _CramReader(source, fasta, scratch) if source.is_cram else _BamReader(source)


def estimated_bases(source: AlignedInput, sampled_bytes: int) -> float:
    """Scaled up from the file's start."""
    if not source.is_cram:
        reader, start = _BamReader(source), source.first_record >> 16
        parts, _ = reader.survey(16 * sampled_bytes)  # In case the file is packed far better than usual.
        stop = min(parts[0].stop if parts else source.size, start + sampled_bytes)
        records, extent = reader.read(ByteRange(start, stop, source.first_record))
        sampled = (extent.end >> 16) - start if extent else 0
        return primary_bases(records) * (source.size - start) / max(1, sampled)
    sample: list[cram.Container] = []
    for container in containers_of(source):
        sample.append(container)
        if container.end - sample[0].start >= sampled_bytes:
            break
    start, stop = sample[0].start, sample[-1].end
    return sum(container.bases for container in sample) * (source.size - start) / (stop - start)


class _BamReader(RangeReader):
    """Nothing marks where a record starts, so each range guesses.

    The first record's place is known, and a range that starts at a record ends at one. So all guesses are
    right if each range starts where the one before ends.
    """

    def survey(self, range_bytes: int) -> tuple[list[ByteRange], int]:
        first, size = self._source.first_record >> 16, self._source.size
        packed = unpacked = 1
        with traffic.reader(self._source.path, traffic.INPUT_READ) as file:
            for place in np.linspace(first, size, _SAMPLED_BLOCKS, endpoint=False, dtype=np.int64).tolist():
                if (start := _find_block(file, place, size)) is not None:
                    content, end = _read_block(file, start)
                    packed, unpacked = packed + end - start, unpacked + len(content)
        step = max(1, range_bytes * packed // max(packed, unpacked))
        parts = [ByteRange(start, min(size, start + step)) for start in range(first, size, step)]
        if parts:
            parts[0] = parts[0]._replace(first_record=self._source.first_record)
        return parts, (size - first) * unpacked // packed

    def read(self, part: ByteRange) -> tuple[Records, Extent | None]:
        nothing = Records.concatenate([]), None
        known, buffer_size = part.first_record, min((part.stop - part.start) // 2, _LARGEST_READ)
        with traffic.reader(self._source.path, traffic.INPUT_READ, buffer_size) as file:
            first_block = _find_block(file, part.start, part.stop) if known is None else known >> 16
            if first_block is None or first_block >= part.stop:
                return nothing
            blocks = _Blocks(file, first_block, self._source.size)
            try:
                limit = blocks.read_those_before(part.stop)
                blocks.read_beyond(limit + _LARGEST_BLOCK // 64)  # The last record's fixed fields and name.
                contigs = len(self._source.contig_numbers)
                start = (
                    _alignments.guess_start(blocks.data, limit, contigs) if known is None else known & 0xFFFF
                )
                if start < 0:
                    return nothing
                end = _alignments.skip_records(blocks.data, start, limit)
                self._check_record(end - limit)
                blocks.read_beyond(end)
                if end > len(blocks.data):
                    raise ValueError("the last record is cut short")
                records = Records.parse(memoryview(blocks.data)[start:end])
            except ValueError as error:
                raise damaged(self._source.path, f"after byte {first_block:,}, {error}") from None
        self._check_record(np.diff(records.offsets).max(initial=0))
        return records, Extent(blocks.virtual_offset(start), blocks.virtual_offset(end))

    def _check_record(self, size: int) -> None:
        if size > _LONGEST_RECORD:
            raise InputError(
                f"{self._source.path} is damaged, or has a record of over {_LONGEST_RECORD >> 20} MiB. "
                "Copy it again, or remove the record's large tags."
            )

    def correct(self, parts: Sequence[ByteRange], extents: Sequence[Extent | None]) -> list[ByteRange] | None:
        corrected = []
        all_right = True
        expected = self._source.first_record
        for part, extent in zip(parts, extents, strict=True):
            corrected.append(part._replace(first_record=expected))
            if part.first_record != expected and (extent is None or extent.start != expected):
                records, true_extent = self.read(corrected[-1])
                all_right &= not len(records) and (extent is None or extent.start == extent.end)
                extent = true_extent
            if extent:
                expected = extent.end
        return None if all_right else corrected


class _Blocks:
    """The content of successive BGZF blocks."""

    def __init__(self, file: BinaryIO, start: int, file_size: int) -> None:
        self.data = bytearray()
        self._file = file
        self._file_size = file_size
        # Where each block starts, and the next one will, in the file and in the data.
        self._places = [start]
        self._offsets = [0]

    def read_those_before(self, place: int) -> int:
        while self._places[-1] < place:
            self._read_one()
        return self._offsets[bisect_left(self._places, place)]

    def read_beyond(self, offset: int) -> None:
        while len(self.data) <= offset and self._places[-1] < self._file_size:
            self._read_one()

    def virtual_offset(self, offset: int) -> int:
        """In the block that holds this byte, so that a place has one name even next to empty blocks."""
        block = bisect_right(self._offsets, offset) - 1
        return self._places[block] << 16 | offset - self._offsets[block]

    def _read_one(self) -> None:
        content, end = _read_block(self._file, self._places[-1])
        self.data += content
        self._places.append(end)
        self._offsets.append(len(self.data))


def _read_block(file: BinaryIO, start: int) -> tuple[bytes | bytearray, int]:
    """A block's content and its end. Raises ValueError unless a sound one starts here."""
    file.seek(start)
    try:
        magic, extra, last = _BLOCK_HEADER.unpack(file.read(_BLOCK_HEADER.size))
        body = file.read(max(0, last + 1 - _BLOCK_HEADER.size))
        checksum, size = _BLOCK_FOOTER.unpack(body[-_BLOCK_FOOTER.size :])
        if (magic, extra) == _BLOCK_MAGIC and size <= _LARGEST_BLOCK:
            content = deflate.deflate_decompress(body[: -_BLOCK_FOOTER.size], size) if size else b""
            if (deflate.crc32(content), len(content)) == (checksum, size):
                return content, start + last + 1
    except (struct.error, deflate.DeflateError):
        pass
    raise ValueError(f"the block at byte {start:,} cannot be unpacked")


def _find_block(file: BinaryIO, start: int, stop: int) -> int | None:
    """The first sound block that starts in this range."""
    file.seek(start)
    window = file.read(min(stop - start, _LARGEST_BLOCK) + len(_BLOCK_MAGIC[0]) - 1)
    at = -1
    while (at := window.find(_BLOCK_MAGIC[0], at + 1)) >= 0:
        try:
            _read_block(file, start + at)
        except ValueError:
            continue
        return start + at
    return None


class _CramReader(RangeReader):
    """Containers say how long they are, so ranges are exact."""

    def __init__(self, source: AlignedInput, fasta: Path, scratch: Path) -> None:
        super().__init__(source)
        self._fasta = fasta.absolute()
        self._scratch = scratch.absolute()

    def survey(self, range_bytes: int) -> tuple[list[ByteRange], int]:
        found = list(containers_of(self._source))
        sizes = np.array([c.bases * 3 // 2 + c.records * _BYTES_BESIDES_BASES for c in found], np.int64)
        if sizes.max(initial=0) > _LARGEST_CONTAINER:
            raise self._too_large()
        runs = cut_by_size(sizes, range_bytes)
        return [ByteRange(found[start].start, found[stop - 1].end) for start, stop in runs], int(sizes.sum())

    def read(self, part: ByteRange) -> tuple[Records, Extent | None]:
        path = self._source.path
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            with (
                traffic.reader(path, traffic.INPUT_READ) as file,
                (folder / "range.cram").open("w+b") as excerpt,
            ):
                excerpt.write(traffic.pread(file, next(cram.containers(file)).start, 0))
                excerpt.write(traffic.pread(file, part.stop - part.start, part.start) + cram.CRAM_EOF)
                found = list(cram.containers(excerpt))
            promised = sum(container.records for container in found)
            if not htslib.run_in_child(self._scratch, _decode, folder, self._fasta):
                raise InputError(
                    f"{path} cannot be decoded between bytes {part.start:,} and {part.stop:,}. It is damaged, "
                    "or was made with another reference than this one."
                )
            # A container does not state the size of its tags.
            room = _LARGEST_CONTAINER * max(1, sum(container.records > 0 for container in found))
            if (folder / "range.bam").stat().st_size > room:
                raise self._too_large()
            with gzip.open(folder / "range.bam") as bam:
                content = bam.read()
        try:
            records = Records.parse(memoryview(content)[bam_header_size(content) :])
        except ValueError as error:
            raise damaged(path, f"after byte {part.start:,}, {error}") from None
        if len(records) != promised:
            raise damaged(path, f"{len(records)} records after byte {part.start:,} should be {promised}")
        return records, None

    def _too_large(self) -> InputError:
        return InputError(
            f"{self._source.path} has a container that unpacks to over {_LARGEST_CONTAINER >> 20} MiB. "
            "Convert it with `samtools view -b`."
        )


def containers_of(source: AlignedInput) -> Iterator[cram.Container]:
    with traffic.reader(source.path, traffic.INPUT_READ) as file:
        try:
            yield from cram.containers(file)
        except ValueError as error:
            raise damaged(source.path, error) from None


def _decode(folder: Path, fasta: Path) -> bool:
    """In a child: turn range.cram into range.bam, unless its content is at fault."""
    import pysam

    htslib.look_for_references_in(folder)
    for suffix in ("", ".fai"):  # htslib gives some characters in a name a meaning.
        Path(f"reference.fa{suffix}").symlink_to(f"{fasta}{suffix}")
    output = ["--output-fmt", "bam,level=0", "-o", "range.bam"]
    try:
        pysam.samtools.view("--no-PG", "-T", "reference.fa", *output, "range.cram", catch_stdout=False)
    except pysam.utils.SamtoolsError as error:
        if "error reading file" not in str(error):
            raise
        return False
    return True

"""Finding a file's index, checking that the two belong together, and cutting the file into parts to scan."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.errors import InputError
from mpiseq.formats.alignment_indexes import Chunks, bam_chunks, cram_slices
from mpiseq.formats.bam.records import Records
from mpiseq.tools.ingesting.alignment_ranges import ByteRange, RangeReader, containers_of
from mpiseq.tools.ingesting.alignments import AlignedInput

BAM_INDEXES: Final = (".bai", ".csi")
CRAM_INDEXES: Final = (".crai",)

# Unpacked. A region reads whole stretches, but each of a CRAM file costs a call of samtools.
_BAM_STRETCH_BYTES: Final = 1 << 20
_CRAM_STRETCH_BYTES: Final = 2 << 20
_PARTS_WANTED: Final = 1024
_FEWEST_BYTES_PER_PART: Final = 8 << 20
_PROBES: Final = 16


class FilePart(NamedTuple):
    """Stretches that follow one another."""

    stretches: Sequence[ByteRange]
    lead_in: ByteRange | None
    """From a record that the index knows, up to the first stretch, whose first record is then known too."""

    @property
    def name(self) -> str:
        return f"{self.stretches[0].start}-{self.stretches[-1].stop}"

    @property
    def size(self) -> int:
        return self.stretches[-1].stop - self.stretches[0].start


@dataclass(frozen=True)
class IndexedFile:
    source: AlignedInput
    index: Path

    @classmethod
    def of(cls, source: AlignedInput, index: Path | None = None) -> "IndexedFile":
        """Without `index`, it has the latest of those beside it."""
        path, indexes = source.path, [index] if index else list(_indexes_of(source))
        if source.sort_order == "queryname" or (source.sort_order != "coordinate" and not indexes):
            raise unsorted(path, f"its header says SO:{source.sort_order}")
        if not indexes:
            raise InputError(f"{path} has no index beside it. Make one with {_indexing(path)}.")
        return cls(source, index or max(indexes, key=lambda found: found.stat().st_mtime_ns))

    def parts(self, reader: RangeReader) -> list[FilePart]:
        """They follow from the file and its index alone. Raises InputError if the two are at odds."""
        is_cram = self.source.is_cram
        stretch_bytes = _CRAM_STRETCH_BYTES if is_cram else _BAM_STRETCH_BYTES
        stretches, _ = reader.survey(stretch_bytes)
        least = max(_FEWEST_BYTES_PER_PART // stretch_bytes, len(stretches) // _PARTS_WANTED)
        lead_ins: dict[int, ByteRange | None] = dict.fromkeys(range(len(stretches)))
        if is_cram:
            self._check_slices()
        else:
            lead_ins = {0: None, **_lead_ins(stretches, self._checked_chunks(reader).starts)}
        cuts = [0]
        for number in lead_ins:
            if number >= cuts[-1] + least:
                cuts.append(number)
        bounds = pairwise([*cuts, len(stretches)])
        return [FilePart(stretches[start:stop], lead_ins[start]) for start, stop in bounds if start < stop]

    def stale(self) -> InputError:
        return InputError(
            f"the index {self.index} is stale: it does not fit {self.source.path}. Make it again with "
            f"{_indexing(self.source.path)}. If that fails, the file itself is damaged or not sorted."
        )

    def _checked_chunks(self, reader: RangeReader) -> Chunks:
        """By content, since copying a folder often leaves an index older than its file."""
        try:
            chunks = bam_chunks(self.index.read_bytes())
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None
        end, count = int(chunks.ends.max(initial=self.source.first_record)), len(chunks.starts)
        probed = np.unique(np.linspace(0, count - 1, min(count, _PROBES), dtype=np.int64))
        # After the last chunk there are only records without a contig, if any.
        expected = {end: -1} | dict(zip(chunks.starts[probed].tolist(), chunks.contigs[probed], strict=True))
        for offset, contig in expected.items():
            if self._contig_at(reader, offset) != contig:
                raise self.stale()
        return chunks

    def _contig_at(self, reader: RangeReader, offset: int) -> int | None:
        """Of the record at this virtual offset, with -1 for the file's end. None if no record starts there."""
        block, size = offset >> 16, self.source.size
        if not self.source.first_record >> 16 <= block <= size:
            return None
        records = Records.concatenate([])
        try:
            for stop in block + 1, block + (1 << 16) + 1:  # An offset may name the end of a block.
                records = records or reader.read(ByteRange(block, min(size, stop), offset))[0]
        except InputError:
            return None
        return int(records.spans().contigs[0]) if len(records) else -1

    def _check_slices(self) -> None:
        try:
            listed = cram_slices(self.index.read_bytes())
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None
        if listed != {
            (container.start, start, end - start)
            for container in containers_of(self.source)
            if container.records
            for start, end in pairwise([*container.slices, container.end - container.blocks_start])
        }:
            raise self.stale()

    def _unreadable(self, error: OSError | ValueError) -> InputError:
        cause = error.strerror if isinstance(error, OSError) else error
        return InputError(
            f"cannot read the index {self.index}: {cause}. Make it again with {_indexing(self.source.path)}."
        )


def unsorted(path: Path, evidence: str) -> InputError:
    return InputError(
        f"{path} is not sorted by coordinate: {evidence}. Sort and index it with `samtools sort --write-index`, "
        "or give it to `mpiseq run --bam`, which takes any order."
    )


def _indexing(path: Path) -> str:
    return f"`samtools index {shlex.quote(str(path))}`"


def _indexes_of(source: AlignedInput) -> Iterator[Path]:
    """As samtools and as Picard name them. Beside a link, or else beside the file that it leads to."""
    for path in source.path, source.path.resolve():
        suffixes = CRAM_INDEXES if source.is_cram else BAM_INDEXES
        names = (stem + suffix for stem in (path.name, path.stem) for suffix in suffixes)
        if found := [index for index in map(path.with_name, names) if index.is_file()]:
            yield from found
            return


def _lead_ins(stretches: Sequence[ByteRange], record_starts: I64) -> dict[int, ByteRange]:
    """By number, for the stretches that follow one in which the index knows a record."""
    edges = np.array([stretch.start for stretch in stretches], np.int64)
    known = np.searchsorted(record_starts >> 16, edges)
    numbers = np.flatnonzero(np.diff(known)) + 1
    return {
        number: ByteRange(offset >> 16, stretches[number].start, offset)
        for number, offset in zip(numbers.tolist(), record_starts[known[numbers] - 1].tolist(), strict=True)
    }

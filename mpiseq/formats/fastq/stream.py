"""Cutting a lane's FASTQ files into chunks while they are decompressed.

Cuts follow from the number of bases alone, so compression, line ends and comments do not move them.
"""

import codecs
import io
import queue
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from xopen import xopen

from mpiseq.arrays import I64
from mpiseq.errors import InputError, MpiseqError
from mpiseq.formats import bgzf
from mpiseq.formats.fastq import _fastq
from mpiseq.formats.fastq.reads import Chunk, malformed
from mpiseq.formats.sheet.samples import Lane
from mpiseq.storage import remote
from mpiseq.storage.urls import Location
from mpiseq.system import accounts, heap

_BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 2
_LONGEST_RECORD_BYTES = 16 << 20
# Every read counts as at least this many bases, so that a chunk of very short reads is bounded too.
_LEAST_BASES_PER_READ = 20
# A record with more bytes than 4 for each base and these would swell its chunk, and so loses its comments early.
_SPARE_BYTES = 1024
# More than any name that is allowed.
_KEPT_OF_A_TITLE = 300


class NoReads(InputError):
    """A lane is empty. That is no fault if its sample has others."""


class _Block(NamedTuple):
    text: memoryview
    ends: I64
    lengths: I64
    file_position: int


def stream_chunks(lane: Lane, chunk_bases: int) -> Generator[tuple[Chunk, int], None, None]:
    """A lane's chunks, each with the share of the files' bytes that it stands for.

    A chunk ends with the template that brings it to `chunk_bases`. A rest of under half that joins the chunk
    before, because aligners estimate the insert size from each chunk.
    """
    heap.recycle_buffers()
    files = [_RecordBuffer(path) for path in lane.files]
    step = 2 if lane.interleaved else 1
    reported_position = 0
    try:
        while True:
            # The file that is behind goes next, so that one writer can feed two pipes.
            while sum(file.bases for file in files) < 1.5 * chunk_bases or not _can_cut(
                files, step, chunk_bases
            ):
                if not min(files, key=len).fill():
                    break
            totals = _running_bases(files, step)
            count = int(np.searchsorted(totals, chunk_bases)) + 1
            is_last = count >= len(totals) or 2 * (totals[-1] - totals[count - 1]) < chunk_bases
            if is_last:
                _check_ends(files, step)
                count = len(totals)
            first_record = files[0].records_taken
            texts = tuple(file.take(count * step) for file in files)
            position = sum(file.position for file in files)
            yield Chunk(lane.files, texts, lane.paired, first_record, count), position - reported_position
            reported_position = position
            if is_last:
                return
    finally:
        for file in files:
            file.close()


def _running_bases(files: list["_RecordBuffer"], step: int) -> I64:
    """The running total of bases over the templates that are whole in the buffers."""
    records = min(map(len, files)) // step * step
    lengths = np.sum([file.lengths[:records] for file in files], axis=0)
    return np.cumsum(lengths.reshape(-1, step).sum(axis=1))


def _can_cut(files: list["_RecordBuffer"], step: int, chunk_bases: int) -> bool:
    """Whether a full chunk is buffered, and enough after it to stand alone."""
    totals = _running_bases(files, step)
    last = int(np.searchsorted(totals, chunk_bases))
    return last < len(totals) and bool(2 * (totals[-1] - totals[last]) >= chunk_bases)


def _check_ends(files: list["_RecordBuffer"], step: int) -> None:
    """Called once the shortest file has ended."""
    shorter, longer = min(files, key=len), max(files, key=len)
    for file in files:
        if len(file) == len(shorter) and file.fill():
            shorter, longer = min(files, key=len), file
            break
    total = shorter.records_taken + len(shorter)
    if len(longer) > len(shorter):
        raise InputError(
            f"{shorter.path} ends after record {total}, but {longer.path} has more. Mates' files must hold the "
            "same reads in the same order."
        )
    if total == 0:
        raise NoReads(f"{shorter.path} holds no reads.")
    if total % step:
        raise malformed(shorter.path, total - 1, "the last read of this interleaved file has no mate")


class _RecordBuffer:
    """The records of one file that have been read and not yet taken. A thread decompresses ahead."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.records_taken = 0
        self.position = 0
        self.lengths: I64 = np.empty(0, np.int64)
        self.bases = 0
        self._blocks: list[_Block] = []
        self._ended = False
        self._closed = False
        self._arrivals: queue.Queue[_Block | Exception | None] = queue.Queue(_BLOCKS_AHEAD)
        threading.Thread(target=self._read_ahead, name="inflate", daemon=True).start()

    def __len__(self) -> int:
        return len(self.lengths)

    def fill(self) -> bool:
        """Add some records. False at the end of the file."""
        block = None if self._ended else self._arrivals.get()
        if isinstance(block, Exception):
            raise block
        if block is None:
            self._ended = True
            return False
        lengths = np.maximum(block.lengths, _LEAST_BASES_PER_READ)
        self._blocks.append(block)
        self.lengths = np.concatenate([self.lengths, lengths])
        self.bases += int(lengths.sum())
        return True

    def take(self, count: int) -> bytes:
        self.records_taken += count
        self.bases -= int(self.lengths[:count].sum())
        self.lengths = self.lengths[count:]
        parts = []
        while count:
            text, ends, lengths, self.position = self._blocks.pop(0)
            taken = min(count, len(ends))
            cut = int(ends[taken - 1])
            parts.append(text[:cut])
            if taken < len(ends):
                self._blocks.insert(0, _Block(text[cut:], ends[taken:] - cut, lengths[taken:], self.position))
            count -= taken
        return b"".join(parts)

    def close(self) -> None:
        self._closed = True
        while not self._arrivals.empty():
            self._arrivals.get()

    def _read_ahead(self) -> None:
        try:
            for block in _read_blocks(self.path):
                accounts.settle(accounts.INFLATING)
                self._arrivals.put(block)
                if self._closed:
                    return
            self._arrivals.put(None)
        except Exception as error:
            self._arrivals.put(error)


def _lacks_bgzf_end(path: Location, file: io.BufferedReader) -> bool:
    """Once the file has been read to its end."""
    if isinstance(path, Path):
        return bgzf.lacks_end(path)
    download = cast(remote.Download, file.raw)
    is_bgzf = download.head[:4] == bgzf.EOF[:4] and download.head[10:16] == bgzf.EOF[10:16]
    return is_bgzf and not download.tail.endswith(bgzf.EOF)


def _slimmed(text: memoryview, ends: I64, lengths: I64) -> tuple[memoryview, I64]:
    """The same reads, and their ends, without most of the text around those that have far too much."""
    sizes = np.diff(ends, prepend=0)
    swollen = np.flatnonzero(sizes > 4 * lengths + _SPARE_BYTES)
    if not len(swollen):
        return text, ends
    slim, done = bytearray(), 0
    for record in swollen.tolist():
        start = ends[record] - sizes[record]
        title, bases, separator, qualities = text[start : ends[record]].tobytes().lstrip().split(b"\n", 3)
        kept = b"\n".join([title[:_KEPT_OF_A_TITLE], bases, separator[:_KEPT_OF_A_TITLE], qualities])
        slim += text[done:start].tobytes() + kept
        sizes[record], done = len(kept), ends[record]
    return memoryview(slim + text[done : ends[-1]]), np.cumsum(sizes)


def _read_blocks(path: Location) -> Iterator[_Block]:
    records = 0
    try:
        with remote.open_input(path) as raw, xopen(raw, "rb", threads=0) as file:
            plain = cast(io.BufferedIOBase, file)
            is_pipe = isinstance(path, Path) and not path.is_file()
            rest = plain.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
            more = True
            while more:
                buffer = np.empty(len(rest) + _BLOCK_BYTES, np.uint8).data
                buffer[: len(rest)] = rest
                size = plain.readinto(buffer[len(rest) :])
                more = bool(size)
                text = buffer[: len(rest) + size] if more else memoryview(rest + b"\n")
                ends, lengths = _fastq.scan(text)
                records += len(ends)
                rest = text[ends[-1] if len(ends) else 0 :].tobytes().lstrip()
                if len(rest) > _LONGEST_RECORD_BYTES:
                    raise malformed(path, records, f"it is longer than {_LONGEST_RECORD_BYTES >> 20} MiB")
                if len(ends):
                    yield _Block(*_slimmed(text, ends, lengths), lengths, 0 if is_pipe else raw.tell())
        if rest:
            raise malformed(path, records, "the file ends in the middle of this record")
        if not is_pipe and _lacks_bgzf_end(path, raw):
            raise EOFError("the end-of-file block of BGZF is missing")
    except _fastq.Malformed as fault:
        raise malformed(path, records + fault.args[1], fault.args[2]) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (MpiseqError, MemoryError):
        raise
    except Exception as error:  # Each codec has its own.
        raise InputError(
            f"{path} is truncated or damaged after record {records} ({error}). Copy it again from its source."
        ) from None

"""A rank's part in shared reading: it inflates spans of files, and holds their records until they are taken."""

import itertools
import re
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import U8, U16
from mpiseq.formats.fastq import _fastq
from mpiseq.formats.fastq.records import Records, scan_stretch
from mpiseq.formats.gzip.spans import Digest, Inflated, Members, Place, SpanReader
from mpiseq.storage import remote
from mpiseq.storage.object_stores import Status
from mpiseq.storage.urls import Location, Url
from mpiseq.system import accounts

# A quality line may start with '@' too, but the second line after it never starts with '+'.
_RECORD = re.compile(rb"\n[ \t\r]*@.*\n.*\n\+.*\n.*\n")
# About one deflate block. A further request to a server costs more than the bytes that it would save.
_STEP_BYTES, _STEP_BYTES_AT_A_URL = 32 << 10, 128 << 10
_SMALL_EDGES_BYTES = 64 << 10


class Source(NamedTuple):
    """One version of a file."""

    location: Location
    status: Status
    is_gzip: bool
    lacks_bgzf_end: bool


class Opened(NamedTuple):
    span: int
    start: Place
    end: Place
    text_bytes: int
    next_window: U16 | None


class Edges(NamedTuple):
    """The text around the records that stay with the holder."""

    head: bytes
    """Up to what seems the end of a record."""
    tail: bytes


class Scanned(NamedTuple):
    lengths: NDArray[Any]
    edges: Edges | None
    """Large ones wait for `take_edges`, or those of all spans ahead would pile up on one rank."""
    members: Members | None


@dataclass
class _Held:
    blocks: list[Records]
    untaken: int


class Holder:
    """Any thread may call any method. A span is opened, scanned, and then freed as its records go."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._opened: dict[int, Inflated | bytes] = {}
        self._held: dict[int, _Held] = {}
        self._edges: dict[int, Edges] = {}
        self._lock = threading.Lock()

    @property
    def spans(self) -> set[int]:
        """Those that it has in memory."""
        return {*self._opened, *self._held, *self._edges}

    @accounts.charged_to(accounts.INFLATING)
    def open(self, source: Source, start: Place | int, stop: int, capacity: int) -> Opened | None:
        """`start` is a place, or the byte from which to look for one. None if there is none before `stop`."""
        read, span = partial(remote.read_range, source.location, source.status), next(self._numbers)
        first = start.byte if isinstance(start, Place) else start
        if not source.is_gzip:
            text = self._opened[span] = read(first, stop)
            return Opened(span, Place(8 * first, True), Place(8 * stop, True), len(text), None)
        is_url = isinstance(source.location, Url)
        step = _STEP_BYTES_AT_A_URL if is_url else min(_STEP_BYTES, (stop - first) // 16 + 64)
        reader = SpanReader(read, source.status.size, first, stop, capacity, step)
        inflated = reader.from_place(start) if isinstance(start, Place) else reader.from_landmark()
        if inflated is None:
            return None
        self._opened[span] = inflated
        return Opened(span, inflated.start, inflated.end, len(inflated.symbols), inflated.next_window)

    @accounts.charged_to(accounts.INFLATING)
    def scan(self, span: int, window: U8 | None, offset: int) -> Scanned:
        """`offset` is where the span starts in the file's text."""
        text, members = self._resolve(span, window)
        start = found.end() if (found := _RECORD.search(text)) else len(text)
        try:
            blocks, tail = scan_stretch(text[start:], offset + start)
        except _fastq.Malformed:  # Only the caller knows where records start, and their numbers.
            start, blocks, tail = len(text), [], b""
        lengths = np.concatenate([np.empty(0, np.int64), *(block.lengths for block in blocks)])
        if 2 * sum(int(block.ends[-1]) for block in blocks) < len(text):
            blocks = [block.copied() for block in blocks]
        if blocks:
            self._held[span] = _Held(blocks, len(lengths))
        compact = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
        edges = Edges(text[:start].tobytes(), tail)
        if start + len(tail) <= _SMALL_EDGES_BYTES:
            return Scanned(compact, edges, members)
        self._edges[span] = edges
        return Scanned(compact, None, members)

    def take_edges(self, span: int) -> Edges:
        return self._edges.pop(span)

    @accounts.charged_to(accounts.SENDING)
    def take(self, span: int, records: range) -> bytes:
        return b"".join(self._take_parts(span, records))

    @accounts.charged_to(accounts.CUTTING)
    def take_digest(self, span: int, records: range) -> Digest:
        digest = Digest()
        for part in self._take_parts(span, records):
            digest = digest.followed_by(Digest.of(part))
        return digest

    def release(self, span: int, records: range) -> None:
        with self._lock:
            self._held[span].untaken -= len(records)
            if not self._held[span].untaken:
                del self._held[span]

    def discard(self, span: int) -> None:
        """One of which nothing will be taken."""
        self._opened.pop(span, None)
        self._held.pop(span, None)
        self._edges.pop(span, None)

    def _resolve(self, span: int, window: U8 | None) -> tuple[memoryview, Members | None]:
        opened = self._opened.pop(span)
        if isinstance(opened, bytes):
            return memoryview(opened), None
        assert window is not None
        return opened.resolve(window)

    def _take_parts(self, span: int, records: range) -> list[memoryview]:
        parts, first, stop = [], records.start, records.stop
        for block in self._held[span].blocks:
            count = len(block.ends)
            if first < count and stop > 0:
                parts.append(block.part(max(first, 0), min(stop, count)))
            first, stop = first - count, stop - count
        self.release(span, records)
        return parts

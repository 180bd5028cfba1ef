"""A span is the blocks from one place in a gzip file to another.

Its text depends on the window, which is up to 32 KiB of its member before it. So spans are inflated into symbols, in
any order, and resolved into text once the window is known. A `Chain` works the windows out, and checks the CRCs.
"""

import enum
from collections.abc import Callable
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np
from isal.isal_zlib import crc32, crc32_combine

from mpiseq.arrays import I64, U8, U16, Bool
from mpiseq.errors import MpiseqError
from mpiseq.formats.gzip import _native

MAGIC: Final = b"\x1f\x8b"

_WINDOW = _native.WINDOW_BYTES
_FIRST_UNKNOWN = 256
_GUESSES = 4
# A span that has not met a landmark this far past its stop gives up. Another one then fills the gap.
_BYTES_PAST_STOP = 256 << 10


class Damaged(MpiseqError):
    """The file is certainly not what was written."""


class Impassable(MpiseqError):
    """The file cannot be read on in spans, though it might be from start to end."""


class Place(NamedTuple):
    bit: int
    is_between_members: bool = False

    @property
    def byte(self) -> int:
        return self.bit // 8

    def moved(self, by_bytes: int) -> "Place":
        return Place(self.bit + 8 * by_bytes, self.is_between_members)


START: Final = Place(0, is_between_members=True)


class _Halt(enum.IntEnum):
    """As in native/inflate.h."""

    ARRIVED = 0
    NEEDS_INPUT = 1
    FULL = 2
    INVALID = 3


class Digest(NamedTuple):
    """Of a stretch of text."""

    crc: int = 0
    size: int = 0

    @classmethod
    def of(cls, text: bytes | memoryview) -> "Digest":
        return cls(crc32(text), len(text))

    def followed_by(self, later: "Digest") -> "Digest":
        return Digest(crc32_combine(self.crc, later.crc, later.size), self.size + later.size)


class Members(NamedTuple):
    """What a span's text tells of the members that it shares with its neighbours."""

    ending: tuple[Digest, Digest] | None
    """Of the first one to end in it: the span's part, and the whole by the trailer."""
    unfinished: Digest


class Inflated(NamedTuple):
    start: Place
    end: Place
    symbols: U16
    next_window: U16
    trailers: I64

    def resolve(self, window: U8) -> tuple[memoryview, Members]:
        if (
            len(window) < _WINDOW
            and not self.start.is_between_members
            and _is_before(window, self.symbols).any()
        ):
            raise Damaged("it refers to text before its start")
        text = _resolve(self.symbols, window).data
        cuts = [0, *self.trailers[:, 0].tolist(), len(text)]
        *parts, unfinished = (Digest.of(text[start:stop]) for start, stop in pairwise(cuts))
        endings = list(zip(parts, map(Digest._make, self.trailers[:, 1:].tolist()), strict=True))
        for ending in endings[1:]:
            _compare(*ending)
        return text, Members(endings[0] if endings else None, unfinished)


class Chain:
    """What passes from each span to the next. Either method is given all spans, in their order."""

    def __init__(self) -> None:
        self._window: U8 = np.empty(0, np.uint8)
        self._member = Digest()

    def window_of(self, next_window: U16) -> U8:
        """The window of the span that leaves this one."""
        window = self._window
        self._window = _resolve(next_window[~_is_before(window, next_window)], window)
        return window

    def check(self, members: Members) -> None:
        if members.ending:
            part, whole = members.ending
            _compare(self._member.followed_by(part), whole)
            self._member = Digest()
        self._member = self._member.followed_by(members.unfinished)


class SpanReader:
    """Inflates from the byte `start` to the first landmark at or after the byte `stop`.

    A span ends sooner if its text would exceed `capacity`, or before a block that cannot be inflated.
    """

    def __init__(
        self, read: Callable[[int, int], bytes], size: int, start: int, stop: int, capacity: int, step: int
    ) -> None:
        """`read` gives a range of the file, which has `size` bytes. Past `stop`, it is asked for `step` at first."""
        self._read, self._size, self._capacity, self._step = read, size, capacity, step
        self._start, self._stop = start, stop
        self._data = read(start, stop + step)

    def from_landmark(self) -> Inflated | None:
        """The start is a guess, until the span before turns out to end there."""
        bit = 0
        for _ in range(_GUESSES):
            if not (found := _native.find_landmark(self._data, bit, 8 * (self._stop - self._start))):
                break
            span, halt = self._inflate(Place(*found).moved(self._start))
            if halt != _Halt.INVALID:
                return span if span.end > span.start else None
            bit = found[0] + 1
        return None

    def from_place(self, start: Place) -> Inflated:
        span, halt = self._inflate(start)
        if span.end > start:
            return span
        if halt == _Halt.NEEDS_INPUT and self._has_read_to_the_end:
            raise Damaged("its compressed data ends too soon")
        fault = "not valid" if halt == _Halt.INVALID else "too large to be shared out"
        raise Impassable(f"the block at byte {start.byte:,} is {fault}")

    @property
    def _has_read_to_the_end(self) -> bool:
        return self._start + len(self._data) >= self._size

    def _inflate(self, start: Place) -> tuple[Inflated, _Halt]:
        inflater = _native.Inflater(*start.moved(-self._start), self._capacity)
        stop = max(8 * self._stop, start.bit + 1) - 8 * self._start
        while True:
            halt = _Halt(inflater.advance(self._data, stop))
            end = Place(*inflater.place).moved(self._start)
            if halt != _Halt.NEEDS_INPUT or not self._read_on(end):
                break
        symbols, trailers = inflater.symbols, inflater.trailers
        of_last_member = symbols[_WINDOW + trailers[-1, 0] :] if len(trailers) else symbols
        return Inflated(start, end, symbols[_WINDOW:], of_last_member[-_WINDOW:].copy(), trailers), halt

    def _read_on(self, reached: Place) -> bool:
        read_to = self._start + len(self._data)
        is_too_far = reached.byte > self._stop + _BYTES_PAST_STOP or read_to - reached.byte > self._capacity
        if is_too_far or self._has_read_to_the_end:
            return False
        # The unfinished block is inflated again, so the steps grow with it.
        self._data += self._read(read_to, read_to + max(self._step, (read_to - reached.byte) // 2))
        return True


def _is_before(window: U8, symbols: U16) -> Bool:
    """Which symbols stand for bytes that a short window lacks."""
    return (symbols >= _FIRST_UNKNOWN) & (symbols < _FIRST_UNKNOWN + _WINDOW - len(window))


def _resolve(symbols: U16, window: U8) -> U8:
    return _native.resolve(symbols, np.concatenate([np.zeros(_WINDOW - len(window), np.uint8), window]))


def _compare(found: Digest, trailer: Digest) -> None:
    if found.crc != trailer.crc:
        raise Damaged("CRC check failed")
    if found.size % 2**32 != trailer.size:
        raise Damaged("its length is not the one that it notes")

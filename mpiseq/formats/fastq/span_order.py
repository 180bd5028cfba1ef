"""Having a file's spans inflated by many ranks ahead of need, and putting them in order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.fastq.holder import Edges, Holder, Opened, Scanned, Source
from mpiseq.formats.fastq.scattered import Holders
from mpiseq.formats.gzip.spans import START, Chain, Place

# It tells how well the file is compressed, and all others wait for that.
_FIRST_SPAN_BYTES = 128 << 10


class SpanLimits(NamedTuple):
    ahead: int
    """How many spans of a file are under way."""
    file_bytes: int
    """The most of a file in one."""
    text_bytes: int
    """What one should inflate to. It may reach twice that."""


class Span(NamedTuple):
    rank: int
    number: int
    file_start: int
    file_end: int
    text_start: int
    text_bytes: int
    scanning: Future[Scanned]


class _Order(NamedTuple):
    rank: int
    start_byte: int
    opening: Future[Opened | None]


class OrderedSpans:
    """A span is accepted only if it starts at the very bit where the one before ended, so no guess is trusted.

    Only the windows pass from span to span here. No rank's work waits for another's.
    """

    def __init__(self, source: Source, holders: Holders, turns: Iterator[int], limits: SpanLimits) -> None:
        """`turns` gives the rank for each span."""
        self._source, self._holders, self._turns, self._limits = source, holders, turns, limits
        self._chain = Chain()
        self._orders: deque[_Order] = deque()
        self._accepted: deque[Span] = deque()
        self._place, self._text_bytes = START, 0
        """Where the accepted spans end."""
        self._lately = (0, 0)
        """The bytes of file and of text in the last few of those."""
        self._ordered_to = min(_FIRST_SPAN_BYTES, limits.file_bytes, source.status.size)
        self._orders.append(self._order(START, self._ordered_to))

    def next(self) -> tuple[Span, I64, Edges] | None:
        """With its reads' lengths, or None at the file's end. The caller sees to it that its records are taken."""
        while not self._accepted and not self._is_all_accepted:
            self._follow()
        self._order_ahead()
        while self._can_follow_at_once():
            self._follow()
        if not self._accepted:
            return None
        span = self._accepted[0]
        scanned = span.scanning.result()
        if scanned.members:
            self._chain.check(scanned.members)
        edges = scanned.edges or self._holders.call(span.rank, Holder.take_edges, span.number).result()
        self._accepted.popleft()
        self._order_ahead()
        return span, scanned.lengths.astype(np.int64), edges

    def discard(self, span: Span) -> None:
        span.scanning.add_done_callback(lambda _: self._holders.call(span.rank, Holder.discard, span.number))

    def close(self) -> None:
        while self._orders:
            self._cancel(self._orders.pop())
        while self._accepted:
            self.discard(self._accepted.pop())

    @property
    def _is_all_accepted(self) -> bool:
        return self._place == START.moved(self._source.status.size)

    @property
    def _span_bytes(self) -> int:
        (file_bytes, text_bytes), limits = self._lately, self._limits
        return max(
            1, min(limits.file_bytes, limits.text_bytes * file_bytes // max(text_bytes, file_bytes, 1))
        )

    def _can_follow_at_once(self) -> bool:
        """A failure must wait for its turn, and the spans that fill gaps must not pile up."""
        if not self._orders or len(self._orders) + len(self._accepted) > self._limits.ahead:
            return False
        opening = self._orders[0].opening
        return opening.done() and not opening.exception()

    def _order_ahead(self) -> None:
        size = self._source.status.size
        self._ordered_to = max(self._ordered_to, self._place.byte)
        while self._ordered_to < size and len(self._orders) + len(self._accepted) < self._limits.ahead:
            start, self._ordered_to = self._ordered_to, min(size, self._ordered_to + self._span_bytes)
            self._orders.append(self._order(start, self._ordered_to))

    def _order(self, start: Place | int, stop: int) -> _Order:
        rank = next(self._turns)
        opening = self._holders.call(
            rank, Holder.open, self._source, start, stop, 2 * self._limits.text_bytes
        )
        return _Order(rank, start.byte if isinstance(start, Place) else start, opening)

    def _follow(self) -> None:
        """Accept or reject the next span, or order one for the gap before it."""
        if not self._orders:
            self._fill_gap(self._source.status.size)
        elif (order := self._orders[0]).start_byte > self._place.byte:
            self._fill_gap(order.start_byte)
        elif (opened := order.opening.result()) is None or opened.start < self._place:
            self._cancel(self._orders.popleft())
        elif opened.start > self._place:
            self._fill_gap(opened.start.byte)
        else:
            self._accept(self._orders.popleft().rank, opened)

    def _fill_gap(self, stop: int) -> None:
        self._orders.appendleft(self._order(self._place, min(stop, self._place.byte + self._span_bytes)))

    def _accept(self, rank: int, opened: Opened) -> None:
        window = None if opened.next_window is None else self._chain.window_of(opened.next_window)
        scanning = self._holders.call(rank, Holder.scan, opened.span, window, self._text_bytes)
        file_bytes, text_bytes = self._lately
        self._lately = (
            file_bytes // 2 + opened.end.byte - opened.start.byte,
            text_bytes // 2 + opened.text_bytes,
        )
        self._accepted.append(
            Span(
                rank,
                opened.span,
                opened.start.byte,
                opened.end.byte,
                self._text_bytes,
                opened.text_bytes,
                scanning,
            )
        )
        self._place = opened.end
        self._text_bytes += opened.text_bytes

    def _cancel(self, order: _Order) -> None:
        def discard(opening: Future[Opened | None]) -> None:
            if not opening.exception() and (opened := opening.result()):
                self._holders.call(order.rank, Holder.discard, opened.span)

        order.opening.add_done_callback(discard)

"""The limits that keep realignment local, and the padding that follows from them."""

from typing import Final

# GATK 3's defaults.
MAX_MOVE: Final = 200
MAX_INSERT: Final = 3000
MAX_TARGET: Final = 500
MAX_READS: Final = 20_000
MAX_CONSENSUSES: Final = 30

MAX_SPAN: Final = 1000
"""A read that covers more of the reference takes no part."""
MAX_GROWTH: Final = 200
"""The most that a read's span may grow, and so the longest known indel that is tried."""
TILE: Final = 1024
MAX_TILE_BYTES: Final = 4 << 20
"""A tile of the genome in which more than this starts is too deep to hold."""


def padding(longest_span: int) -> int:
    """How far from a record's final position the records that decide its fate may start."""
    # From the mate's start across its target, over a read to an indel that would join, and to that indel's read.
    around_mate = MAX_TARGET + 2 * min(longest_span, MAX_SPAN) + MAX_GROWTH + 2
    return MAX_MOVE + MAX_INSERT + around_mate + TILE


def longest_span_after(longest_span: int) -> int:
    """A bound on the reference span of any record after realignment."""
    return max(longest_span, min(longest_span, MAX_SPAN) + MAX_GROWTH)

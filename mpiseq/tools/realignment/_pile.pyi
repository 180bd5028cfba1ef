from collections.abc import Mapping

from mpiseq.arrays import I64, U8

class Pile:
    """The unclipped bases of a target's reads, over a reference window that begins at position `origin`.

    The records must take part in realignment. All positions are relative to the window.
    """

    starts: I64
    lengths: I64
    cost: int
    """The summed qualities of mismatches, when non-duplicates are laid on the reference without gaps."""

    def __init__(self, data: U8, offsets: I64, reference: bytes, origin: int) -> None: ...
    def bases(self, read: int) -> bytes: ...
    def qualities(self, read: int) -> bytes: ...
    def indels(self) -> list[tuple[int, int, bytes]]:
        """Position, deleted length and inserted bases, from each read that has exactly one indel."""

    def fit(self, consensus: bytes) -> tuple[int, I64]:
        """The cost if reads may lie on the consensus instead, and where each would: -1 if it gains nothing."""

    def columns(self, placements: Mapping[int, tuple[int, int, int, int]]) -> I64:
        """Two rows: per column, the qualities of all bases and of mismatches, in imperfect reads without indels.

        A read lies where it is, unless it has a placement: start, bases before the indel, inserted, deleted.
        """

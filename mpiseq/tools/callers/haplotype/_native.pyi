from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8, Bool
from mpiseq.tools.callers.haplotype.sites import Site

MARGIN: int
HAS_AVX2: bool

def usable(data: U8, offsets: I64, min_mapq: int) -> Bool: ...

class Pile:
    def __init__(self, data: U8, offsets: I64, bases: bytes, origin: int) -> None:
        """Usable reads of one contig, and its `bases` from `origin` on, which reach MARGIN past the reads."""

    def windows(self) -> I64:
        """Rows of start and end."""

    def call(self, windows: I64, ploidy: int, uses_avx2: bool) -> list[Site]: ...
    def confidence(self, start: int, end: int) -> NDArray[np.int32]:
        """For each base: its depth, and the costs of no, one and two copies of another allele."""

def score_reads(
    haplotype: bytes, reads: Sequence[tuple[int, bytes, bytes]], reach: int, uses_avx2: bool
) -> list[int]:
    """The pair-HMM's cost of each read, which is its first row, bases and qualities."""

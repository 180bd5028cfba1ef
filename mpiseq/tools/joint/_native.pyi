from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I32, I64, U8

REACH: int
BLOCK: np.dtype[np.void]

class GvcfParser:
    line_number: int
    last_start: int
    def __init__(self, line_number: int) -> None: ...
    def parse(
        self, text: bytes, place_of: Callable[[bytes], tuple[int, int]]
    ) -> tuple[NDArray[np.void], U8]: ...

def packed_blocks(blocks: U8) -> U8: ...
def line_table(lines: U8) -> I64: ...

class Misfit(Exception): ...

class Joiner:
    counts: dict[str, int]
    trio_counts: I64
    def __init__(self, lines: list[bytes], bases: bytes, first_base: int, trios: I32) -> None: ...
    def add_blocks(self, sample: int, packed: bytes) -> None: ...
    def batch(
        self, contig: bytes, origin: int, start: int, end: int, chromosome: int
    ) -> tuple[bytes, I64] | None: ...

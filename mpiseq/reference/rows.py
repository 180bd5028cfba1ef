"""Rows of an FM-index in memory. They have bwa-mem2's form, which holds all that stock bwa's does."""

from dataclasses import dataclass

import numpy as np

from mpiseq.arrays import I64, U8, U32, U64
from mpiseq.reference import _kernels
from mpiseq.reference.layout import MEM2_BLOCK_ROWS, MEM2_SAMPLE_ROWS

_PIECE_ROWS = 1 << 22  # A multiple of every block size and sampling interval.


@dataclass(frozen=True)
class Rows:
    """A whole index, or a run of its rows that starts with a block."""

    count: int
    sentinel: int | None
    """Which of them is the row of the whole text, if any."""
    blocks: U64
    high: U8
    """Bits 32 to 39 of the suffix array at every eighth row."""
    low: U32

    @classmethod
    def blank(cls, count: int, sentinel: int | None = None) -> "Rows":
        blocks, samples = array_lengths(count)
        arrays = np.zeros((blocks, 8), np.uint64), np.zeros(samples, np.uint8), np.zeros(samples, np.uint32)
        return cls(count, sentinel, *arrays)

    def part(self, start: int, stop: int) -> "Rows":
        stop = min(stop, self.count)
        samples = _samples(start, stop, MEM2_SAMPLE_ROWS)
        return Rows(
            stop - start,
            self.sentinel - start if self.sentinel is not None and start <= self.sentinel < stop else None,
            self.blocks[start // MEM2_BLOCK_ROWS : -(-stop // MEM2_BLOCK_ROWS)],
            self.high[samples],
            self.low[samples],
        )

    def spans(self) -> list[tuple[int, int]]:
        """Pieces that are small enough to copy."""
        return [(start, min(start + _PIECE_ROWS, self.count)) for start in range(0, self.count, _PIECE_ROWS)]

    def positions(self, step: int) -> I64:
        """The suffix array at every row that is a multiple of `step`."""
        samples = _samples(0, self.count, step)
        return self.high[samples].astype(np.int64) << 32 | self.low[samples]

    def set_positions(self, step: int, positions: I64) -> None:
        samples = _samples(0, self.count, step)
        self.high[samples] = positions >> 32
        self.low[samples] = positions.astype(np.uint32)

    def symbols(self) -> U8:
        return _kernels.read_masks(self.blocks)[: self.count]

    def set_symbols(self, symbols: U8) -> None:
        _kernels.set_masks(symbols, self.blocks)


def array_lengths(rows: int) -> tuple[int, int]:
    """How many blocks and samples that many rows have."""
    return -(-rows // MEM2_BLOCK_ROWS), -(-rows // MEM2_SAMPLE_ROWS)


def _samples(start: int, stop: int, step: int) -> slice:
    return slice(start // MEM2_SAMPLE_ROWS, -(-stop // MEM2_SAMPLE_ROWS), step // MEM2_SAMPLE_ROWS)

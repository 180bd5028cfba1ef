"""The DNA in the sample: every haplotype of every tile, packed so that all workers share one copy."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.human.genome import Genome, Tile
from benchmarks.human.layout import Kind, places_of
from benchmarks.human.making import in_order, seeded
from benchmarks.human.sequence import mutated
from benchmarks.human.variants import tile_haplotypes
from mpiseq.arrays import I64, U8

READ_LENGTH: Final = 150
_WINDOW: Final = READ_LENGTH // 4 + 2
"""The packed bytes that hold a read, wherever it starts."""
# In the order of the second and third bits of their ASCII codes.
_LETTERS: Final = np.frombuffer(b"ACTG", np.uint8)
_CODES: Final = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
_FORWARD: Final = _LETTERS[_CODES].view(np.uint32).ravel()
_REVERSE: Final = np.ascontiguousarray(_LETTERS[_CODES[:, ::-1] ^ 2]).view(np.uint32).ravel()

# A pile is the reads of many diverged copies of a satellite that the reference has once.
_PILES: Final = 8
_PILE_LENGTH: Final = 4000
_PILE_COPIES: Final = 10
_PILE_DIVERGENCE: Final = 0.01
_PILE_EXCESS: Final = 1700
_MITOCHONDRIAL_EXCESS: Final = 500


class Haplotype(NamedTuple):
    packed: bytes
    length: int
    depth: float


class Person:
    def __init__(self, genome: Genome, na12878: Path, depth: float, deep_depth: float, workers: int) -> None:
        # A short molecule's read may reach past either end, before its adapter is written over that.
        text, rows = bytearray(_WINDOW), []
        of_tile = partial(_of_tile, genome, na12878, depth, deep_depth)
        of_tiles = chain.from_iterable(in_order(of_tile, genome.tiles(), workers))
        for haplotype in chain(of_tiles, _piles(genome, depth)):
            rows.append((4 * len(text), haplotype.length, haplotype.length * haplotype.depth))
            text += haplotype.packed
        text += bytes(2 * _WINDOW)
        self._windows = sliding_window_view(np.frombuffer(text, np.uint8), _WINDOW)
        starts, lengths, read_bases = np.array(rows).T
        self.starts: I64 = starts.astype(np.int64)
        self.lengths: I64 = lengths.astype(np.int64)
        self.cumulative_shares = np.cumsum(read_bases)[:-1] / read_bases.sum()
        self.pairs = round(read_bases.sum() / (2 * READ_LENGTH))

    def forward_reads(self, starts: I64) -> U8:
        return _shifted(_FORWARD.take(self._windows[starts >> 2]).view(np.uint8), starts & 3)

    def reverse_reads(self, ends: I64) -> U8:
        windows = self._windows[((ends + 3) >> 2) - _WINDOW]
        return _shifted(_REVERSE.take(windows[:, ::-1]).view(np.uint8), -ends & 3)


def _shifted(rows: U8, shifts: I64) -> U8:
    return np.asarray(sliding_window_view(rows, READ_LENGTH, axis=1)[np.arange(len(rows)), shifts])


def _of_tile(genome: Genome, na12878: Path, depth: float, deep_depth: float, tile: Tile) -> list[Haplotype]:
    if tile.source is not None:
        depth = deep_depth
    elif tile.contig == "chrM":
        depth *= 1 + _MITOCHONDRIAL_EXCESS * genome.scale
    return [_packed(text, depth / 2) for text in tile_haplotypes(genome, na12878, tile)]


def _piles(genome: Genome, depth: float) -> Iterator[Haplotype]:
    """Their depth follows the genome's size, so that they keep their share of the reads."""
    rng = seeded("piles")
    for array in places_of(genome.bases, Kind.SATELLITE)[:_PILES]:
        start = array.start + array.segment.length // 2
        text = genome.fetch(array.contig, start, min(start + _PILE_LENGTH, array.end))
        for _ in range(_PILE_COPIES):
            copy = mutated(rng, np.frombuffer(text, np.uint8), _PILE_DIVERGENCE).tobytes()
            yield _packed(copy, depth * _PILE_EXCESS * genome.scale / _PILE_COPIES)


def _packed(text: bytes, depth: float) -> Haplotype:
    words = np.frombuffer(text + bytes(-len(text) % 4), "<u4") >> 1
    words &= 0x03030303
    words *= 0x01041040  # Gathers the four codes in the top byte.
    words >>= 24
    return Haplotype(words.astype(np.uint8).tobytes(), len(text), depth)

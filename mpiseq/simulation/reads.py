"""Illumina read pairs, drawn from haplotypes. A batch of reads is a matrix with a row for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from mpiseq.arrays import I64, U8
from mpiseq.simulation.genome import MAX_PERIOD, find_tandem_repeats, reverse_complement, substituted

_BATCH_PAIRS: Final = 4096

# The quality bins of a HiSeq X, best first.
_QUALITIES: Final = np.array([41, 37, 32, 27, 22, 12], np.uint8)
_ERROR_RATES: Final = (10 ** (_QUALITIES / -10)).astype(np.float32)
_SECOND_READ_NOISE: Final = 1.3

# Clusters sit on a grid, so that names are unique. Every coordinate has five digits and fits in the
# 16 bits that Picard reads.
_TILES: Final = np.array(
    [1000 * side + 100 * swath + tile for side in (1, 2) for swath in (1, 2) for tile in range(1, 25)]
)
_GRID_ORIGIN: Final = 10_000
_GRID_PITCH: Final = 20
_GRID_SIDE: Final = 1100
_NAME_PREFIX: Final = b"@SIM1:1:HSIMULATE:1:"


@dataclass(frozen=True)
class Library:
    depth: float = 30
    """Read bases, duplicates included, for each base of the reference."""
    read_length: int = 150
    insert_mean: float = 400
    insert_deviation: float = 70
    duplicate_share: float = 0.07
    """The share of all pairs that repeat another pair's molecule."""
    optical_share: float = 0.2
    """The share of duplicates that lie next to their original on the flow cell."""
    slippage: float = 0
    """The chance that a read gains or loses a unit of a tandem repeat, for each unit that the repeat has."""
    copying: Callable[[Generator, bytes, I64, I64, int], tuple[bytes, I64, I64]] | None = None
    """Changes whole molecules, given their text, starts and sizes, and the least size."""

    def mate_order(self, rng: Generator, ends: I64) -> I64:
        """Given each molecule's left and right end, the ends that its first and second read start at."""
        return rng.permuted(ends, axis=1)

    def misread(self, rng: Generator, bases: U8, qualities: U8) -> tuple[U8, U8]:
        """A batch of reads with the errors that depend on their sequence. This library has none."""
        return bases, qualities


def simulate_pairs(
    rng: Generator, haplotypes: Sequence[bytes], library: Library
) -> Iterator[tuple[bytes, bytes]]:
    """Batches of FASTQ text for first and second reads, in random order. Each stretch has two haplotypes."""
    count = round(library.depth * sum(map(len, haplotypes)) / (4 * library.read_length))
    duplicates = round(count * library.duplicate_share)
    originals, optical = count - duplicates, round(duplicates * library.optical_share)
    molecules = np.concatenate(
        [
            np.arange(originals),
            rng.integers(originals, size=duplicates - optical),
            rng.choice(originals, optical, replace=False),
        ]
    )
    text, starts = _draw_molecules(rng, haplotypes, originals, library)
    starts = starts[molecules]
    clusters = _clusters(rng, count - optical, molecules[count - optical :])

    sequencer = _Sequencer(rng, text, library)
    order = rng.permutation(count)
    for done in range(0, count, _BATCH_PAIRS):
        batch = order[done : done + _BATCH_PAIRS]
        first = _fastq(clusters[batch], 1, *sequencer.read(starts[batch, 0], 1))
        second = _fastq(clusters[batch], 2, *sequencer.read(starts[batch, 1], _SECOND_READ_NOISE))
        yield first, second


def _draw_molecules(
    rng: Generator, haplotypes: Sequence[bytes], count: int, library: Library
) -> tuple[bytes, I64]:
    """A text that holds every molecule, and where their reads start in it followed by its reverse complement."""
    text, lengths = b"".join(haplotypes), np.array([len(haplotype) for haplotype in haplotypes])
    shortest = library.read_length + MAX_PERIOD  # Leaves room for a read that skips a repeat unit.
    if lengths.min() < shortest:
        raise ValueError(f"a haplotype is shorter than the {shortest} bases that a read needs")
    sources = rng.choice(len(lengths), count, p=lengths / lengths.sum())
    sizes = rng.normal(library.insert_mean, library.insert_deviation, count).round().astype(np.int64)
    sizes = np.clip(sizes, shortest, lengths[sources])
    lefts = (np.cumsum(lengths) - lengths)[sources] + rng.integers(lengths[sources] - sizes + 1)
    if library.copying:
        text, lefts, sizes = library.copying(rng, text, lefts, sizes, shortest)
    return text, library.mate_order(rng, np.column_stack([lefts, 2 * len(text) - lefts - sizes]))


def _clusters(rng: Generator, count: int, doubled: I64) -> I64:
    """Rows of tile, x and y: `count` scattered ones, then a neighbour for each of the `doubled` ones."""
    shape = len(_TILES), _GRID_SIDE, _GRID_SIDE
    tiles, *cells = np.unravel_index(rng.choice(int(np.prod(shape)), count, replace=False), shape)
    scattered = np.column_stack([_TILES[tiles], *(_GRID_ORIGIN + _GRID_PITCH * axis for axis in cells)])
    neighbours = scattered[doubled]
    neighbours[:, 1:] += rng.integers(1, _GRID_PITCH, (len(doubled), 2))
    return np.concatenate([scattered, neighbours])


class _Sequencer:
    def __init__(self, rng: Generator, forward: bytes, library: Library) -> None:
        strands = forward + reverse_complement(forward)
        self._rng = rng
        self._library = library
        self._strands = np.frombuffer(strands, np.uint8)
        self._cycles = np.arange(library.read_length)
        self._cycle_noise = (0.7 + 1.1 * (self._cycles / library.read_length) ** 2).astype(np.float32)
        self._repeats = find_tandem_repeats(strands if library.slippage else b"")
        units = self._repeats.lengths // self._repeats.periods
        self._hazard_before = library.slippage * np.concatenate([[0.0], np.cumsum(units)])

    def read(self, starts: I64, noise: float) -> tuple[U8, U8]:
        """Bases and qualities. Quality differs between reads and falls along each; errors follow it."""
        rng = self._rng
        bases = sliding_window_view(self._strands, len(self._cycles))[starts]
        self._slip(bases, starts)
        levels = rng.standard_exponential(bases.shape, np.float32)
        levels *= self._cycle_noise
        levels *= (noise * rng.lognormal(-0.4, 0.6, (len(starts), 1))).astype(np.float32)
        bins = np.minimum(levels, len(_QUALITIES) - 1).astype(np.intp)
        wrong = rng.random(bases.shape, np.float32) < _ERROR_RATES[bins]
        bases[wrong] = substituted(rng, bases[wrong])
        return self._library.misread(rng, bases, _QUALITIES[bins])

    def _slip(self, bases: U8, starts: I64) -> None:
        """Let each read slip at most once: at the repeat where its random allowance of hazard runs out."""
        repeats = self._repeats
        allowances = self._hazard_before[np.searchsorted(repeats.starts, starts)]
        allowances += self._rng.standard_exponential(len(starts))
        chosen = np.searchsorted(self._hazard_before, allowances, side="right") - 1
        rows = np.flatnonzero(chosen < len(repeats.starts))
        periods = repeats.periods[chosen[rows], None]
        places = starts[rows, None] + self._cycles
        past_first_unit = places >= repeats.starts[chosen[rows], None] + periods
        shifts = periods * self._rng.choice([-1, 1], (len(rows), 1))
        bases[rows] = self._strands[places + past_first_unit * shifts]


def _fastq(clusters: I64, mate: int, bases: U8, qualities: U8) -> bytes:
    def text(constant: bytes) -> U8:
        return np.broadcast_to(np.frombuffer(constant, np.uint8), (len(bases), len(constant)))

    def digits(column: int, width: int) -> U8:
        places = 10 ** np.arange(width - 1, -1, -1)
        return (clusters[:, column, None] // places % 10 + ord("0")).astype(np.uint8)

    name = [text(_NAME_PREFIX), digits(0, 4), text(b":"), digits(1, 5), text(b":"), digits(2, 5)]
    comment = text(b" %d:N:0:1\n" % mate)
    return np.hstack([*name, comment, bases, text(b"\n+\n"), qualities + 33, text(b"\n")]).tobytes()

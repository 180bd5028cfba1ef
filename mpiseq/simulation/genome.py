"""Random genomes, with the repeats that make aligning and calling harder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from numpy.random import Generator

from mpiseq.arrays import I64, U8

MAX_PERIOD: Final = 4
_MIN_REPEAT_LENGTH: Final = 8
_MIN_REPEAT_COPIES: Final = 3
_BASES: Final = np.frombuffer(b"ACGT", np.uint8)
_HUMAN_COMPOSITION: Final = (0.295, 0.205, 0.205, 0.295)
_COMPLEMENT: Final = bytes.maketrans(b"ACGT", b"TGCA")

_ELEMENT_LENGTH: Final = 300
_ELEMENT_SPACING: Final = 4000
_TANDEM_SPACING: Final = 1500
_FASTA_WIDTH: Final = 60


class Stretch(NamedTuple):
    """Upper-case bases of a contig, from a 0-based start."""

    contig: str
    start: int
    bases: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.bases)


class TandemRepeats(NamedTuple):
    """Homopolymers and runs of short units, in order of their starts."""

    starts: I64
    periods: I64
    lengths: I64


def random_bases(rng: Generator, length: int) -> U8:
    return rng.choice(_BASES, length, p=_HUMAN_COMPOSITION)


def random_genome(rng: Generator, lengths: Mapping[str, int]) -> list[Stretch]:
    """Whole contigs, strewn with short tandem repeats and with diverged copies of one mobile element."""
    element = random_bases(rng, _ELEMENT_LENGTH)
    genome = []
    for name, length in lengths.items():
        bases = random_bases(rng, length)
        inserts = [_diverged(rng, element) for _ in range(length // _ELEMENT_SPACING)]
        inserts += [_random_tandem_repeat(rng) for _ in range(length // _TANDEM_SPACING)]
        for insert in inserts:
            start = rng.integers(length - len(insert))
            bases[start : start + len(insert)] = insert
        genome.append(Stretch(name, 0, bases.tobytes()))
    return genome


def reverse_complement(bases: bytes) -> bytes:
    return bases.translate(_COMPLEMENT)[::-1]


def substituted(rng: Generator, bases: U8) -> U8:
    """Another base for each of these."""
    return _BASES[(np.searchsorted(_BASES, bases) + rng.integers(1, 4, len(bases))) % 4]


def find_tandem_repeats(sequence: bytes, shortest_homopolymer: int = _MIN_REPEAT_LENGTH) -> TandemRepeats:
    bases = np.frombuffer(sequence, np.uint8)
    found = []
    for period in range(1, MAX_PERIOD + 1):
        edges = np.flatnonzero(np.diff(bases[period:] == bases[:-period], prepend=False, append=False))
        starts, lengths = edges[::2], edges[1::2] - edges[::2] + period
        shortest = shortest_homopolymer if period == 1 else _MIN_REPEAT_LENGTH
        long = lengths >= max(shortest, _MIN_REPEAT_COPIES * period)
        found.append(np.stack([starts[long], np.full(long.sum(), period), lengths[long]]))
    table = np.concatenate(found, axis=1)
    # A repeat shows at each multiple of its period, always with the same start. The shortest came first.
    return TandemRepeats(*table[:, np.unique(table[0], return_index=True)[1]])


def write_fasta(path: Path, genome: Sequence[Stretch]) -> None:
    with path.open("wb") as fasta:
        for name, _, bases in genome:
            lines = (bases[start : start + _FASTA_WIDTH] for start in range(0, len(bases), _FASTA_WIDTH))
            fasta.write(b"\n".join([b">" + name.encode(), *lines, b""]))


def _diverged(rng: Generator, element: U8) -> U8:
    copy = element.copy()
    changed = rng.random(len(copy)) < rng.uniform(0.02, 0.12)
    copy[changed] = substituted(rng, copy[changed])
    return copy


def _random_tandem_repeat(rng: Generator) -> U8:
    period = int(rng.integers(1, MAX_PERIOD + 1))
    return np.tile(random_bases(rng, period), rng.integers(8, 16) if period == 1 else rng.integers(4, 10))

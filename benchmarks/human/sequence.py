"""The bases of each kind of segment."""

from functools import cache
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
import pysam
from numpy.random import Generator

from benchmarks.human.layout import Kind, Segment
from benchmarks.human.making import seeded
from mpiseq.arrays import U8
from mpiseq.simulation.genome import reverse_complement, substituted

_ALU: Final = (
    b"GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACGAGGTCAGGAGATCGAGACCATCCTGGCTAACACGG"
    b"TGAAACCCCGTCTCTACTAAAAATACAAAAAATTAGCCGGGCGTGGTGGCGGGCGCCTGTAGTCCCAGCTACTCGGGAGGCTGAGGCAGGAGAATGGCGT"
    b"GAACCCGGGAGGCGGAGCTTGCAGTGAGCCGAGATCGCGCCACTGCACTCCAGCCTGGGCGACAGAGCGAGACTCCGTCTCAAAAAAAAAAAAAAAAAAA"
)
"""Like the real ones, so that reads of the real stretches meet a million relatives."""
_MICROSATELLITES: Final = b"A", b"A", b"A", b"CA", b"CA", b"AT", b"AG", b"AAT", b"AAAT", b"AAAG", b"GATA"
_ARRAY_UNITS: Final = b"GGAAT", b"GGAAT", b"TTAGGG", b"GGAAT", b"AT", b"CATTCCATTCGGGTT", b"GGAAT"
_MONOMER: Final = 171
_REPEAT_VARIANTS: Final = 300
_WORDS: Final = 1 << 18


class RepeatClass(NamedTuple):
    share: float
    """Of the bases of ordinary sequence."""
    families: int
    consensus_length: int
    copy_lengths: tuple[int, int]
    divergences: tuple[float, float]
    """Of a copy from its family's consensus."""


REPEAT_CLASSES: Final = {
    "Alu": RepeatClass(0.105, 12, len(_ALU), (270, 300), (0.05, 0.15)),
    "young L1": RepeatClass(0.015, 6, 6000, (300, 4000), (0.01, 0.05)),
    "middle-aged": RepeatClass(0.07, 80, 5000, (200, 1600), (0.06, 0.15)),
    "old": RepeatClass(0.30, 500, 2500, (100, 700), (0.15, 0.30)),
    "microsatellite": RepeatClass(0.01, len(_MICROSATELLITES), 60, (12, 48), (0, 0.06)),
}


@cache
def chromosome_20(path: Path) -> bytes:
    with pysam.FastxFile(str(path)) as fasta:
        return str(next(fasta).sequence).upper().encode()


@cache
def painter_of(source: Path) -> "Painter":
    return Painter(chromosome_20(source))


class Painter:
    def __init__(self, real: bytes) -> None:
        self._real = real
        rng = seeded("families")
        known = real.replace(b"N", b"")
        self._words = rng.choice(np.frombuffer(known, np.uint64, len(known) // 8), _WORDS)
        self._monomer = self._background(rng, _MONOMER)

        consensuses: list[bytes] = []
        rows = []
        for name, kind in REPEAT_CLASSES.items():
            # A few families hold most of a class's copies.
            weights = 1 / np.arange(2, kind.families + 2)
            for number, share in enumerate(kind.share * weights / weights.sum()):
                consensuses.append(self._consensus(rng, name, number))
                rows.append((share / np.mean(kind.copy_lengths), *kind.copy_lengths, *kind.divergences))
        forward = b"".join(consensuses)
        self._library = forward + reverse_complement(forward)
        self._consensus_lengths = np.array([len(consensus) for consensus in consensuses])
        self._consensus_starts = np.cumsum(self._consensus_lengths) - self._consensus_lengths
        rates, self._shortest, self._longest, self._youngest, self._oldest = np.array(rows).T
        self._copies_per_base = rates.sum()
        self._cumulative_shares = np.cumsum(rates)[:-1] / rates.sum()
        self._spacer = (1 - sum(kind.share for kind in REPEAT_CLASSES.values())) / rates.sum()

    def paint(self, segment: Segment, copy_rng: Generator) -> bytes:
        """`copy_rng` decides how this copy differs from the others of its origin."""
        kind, origin, length = segment[:3]
        if kind is Kind.GAP:
            return b"N" * length
        if kind is Kind.REAL:
            return self._real[origin : origin + length]
        rng = seeded(kind.name, origin)
        if kind is Kind.SATELLITE:
            bases = self._satellite(rng, length)
        elif kind is Kind.SIMPLE:
            unit = np.frombuffer(_ARRAY_UNITS[origin % len(_ARRAY_UNITS)], np.uint8)
            bases = mutated(rng, np.resize(unit, length), 0.04 * (origin % 3))
        else:
            bases = self._ordinary(rng, length)
        text = mutated(copy_rng, bases[slice(*segment.part or (None,))], segment.divergence).tobytes()
        return reverse_complement(text) if segment.is_inverted else text

    def _background(self, rng: Generator, length: int) -> U8:
        """Real 8-mers in random order: a human's composition, and nothing that a read could seed on."""
        return self._words[rng.integers(_WORDS, size=length // 8 + 1)].view(np.uint8)[:length]

    def _consensus(self, rng: Generator, name: str, number: int) -> bytes:
        length = REPEAT_CLASSES[name].consensus_length
        if name == "Alu":
            return mutated(rng, np.frombuffer(_ALU, np.uint8), 0.03).tobytes()
        if name == "young L1":
            return mutated(rng, self._background(seeded("L1"), length), 0.02).tobytes()
        if name == "microsatellite":
            return (_MICROSATELLITES[number] * length)[:length]
        return self._background(rng, length).tobytes()

    def _ordinary(self, rng: Generator, length: int) -> U8:
        """Copies of repeats and spacers in turns. The background shows in spacers, and as mutations."""
        count = round(1.2 * length * self._copies_per_base) + 10
        families = np.searchsorted(self._cumulative_shares, rng.random(count))
        sizes = rng.uniform(self._shortest[families], self._longest[families]).astype(np.int64)
        starts = self._consensus_starts[families] + rng.integers(
            self._consensus_lengths[families] - sizes + 1
        )
        starts = np.where(rng.random(count) < 0.5, starts, len(self._library) - starts - sizes)
        spacers = np.minimum(rng.exponential(self._spacer, count), 20_000).astype(np.int64)
        # A quarter of the background's bases equal those that they replace.
        kept = 256 * (1 - rng.uniform(self._youngest[families], self._oldest[families]) * 4 / 3)

        pieces = zip(spacers.tolist(), starts.tolist(), (starts + sizes).tolist(), strict=True)
        text = b"".join([bytes(spacer) + self._library[start:end] for spacer, start, end in pieces])
        copies = np.frombuffer(text, np.uint8)[:length]
        chances = np.column_stack([np.zeros(count), np.minimum(kept, 255)]).astype(np.uint8)
        chance = np.repeat(chances.ravel(), np.column_stack([spacers, sizes]).ravel())[:length]
        is_copied = random_bytes(rng, len(copies)) < chance
        bases = self._background(rng, length)
        bases[: len(copies)] ^= (bases[: len(copies)] ^ copies) * is_copied.view(np.uint8)
        return bases

    def _satellite(self, rng: Generator, length: int) -> U8:
        """Variants of one higher-order repeat, each of which recurs exactly, as in GRCh38's models."""
        repeat = mutated(rng, np.tile(self._monomer, rng.integers(4, 17)), 0.15)
        variants = mutated(rng, np.tile(repeat, _REPEAT_VARIANTS), 0.01).reshape(_REPEAT_VARIANTS, -1)
        return variants[rng.integers(_REPEAT_VARIANTS, size=length // len(repeat) + 1)].ravel()[:length]


def random_bytes(rng: Generator, count: int) -> U8:
    """Several times faster than `rng.bytes`."""
    return rng.bit_generator.random_raw(count // 8 + 1).view(np.uint8)[:count]


def mutated(rng: Generator, bases: U8, share: float) -> U8:
    if not share:
        return bases
    places = rng.integers(len(bases), size=rng.binomial(len(bases), share))
    copy = bases.copy()
    copy[places] = substituted(rng, bases[places])
    return copy

"""A library with the artefacts of hg002-hard: folded molecules, adapters, one-strand errors and heavy stutter.

The rates are fitted to that set's first contig. `python -m benchmarks.artefact_rates` compares the two.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.stutter import AMPLIFIED, Slippage, stuttered
from mpiseq.arrays import I64, U8
from mpiseq.simulation.genome import random_bases, reverse_complement
from mpiseq.simulation.reads import Library

VERSION: Final = 1
"""Raise it when the reads change, so that the sets are simulated again."""

_MIN_STEM: Final = 3
_MAX_STEM: Final = 14
_MAX_LOOP: Final = 400
# The most hairpins at one inverted repeat, over the molecules that start at one base of one strand.
_HAIRPIN_CEILING: Final = 56
_HALFWAY_STEM: Final = 7.2
_GAIN_PER_PAIR: Final = 3.2
_TURNED_SHARE: Final = 0.08

# What first and second reads meet past the insert: TruSeq adapters, up to the flow cell's oligo.
_FIRST_ADAPTER: Final = b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCACTGCACCGTATCTCGTATGCCGTCTTCTGCTTGAAAAAA"
_SECOND_ADAPTER: Final = b"AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGTAGATCTCGGTGGTCGCCGTATCATTAAAAAA"
_SHORT_SHARE: Final = 0.016
_SHORTEST_INSERT: Final = 30
_PRIMER_SHARE: Final = 0.005
_BARCODE_LENGTH: Final = 16

_ECHO_RATE: Final = 0.00035
_ECHO_QUALITIES: Final = np.array([7, 7, 7, 11, 11, 11, 22, 27], np.uint8)

_CONTEXT: Final = 8
_SPREAD: Final = 1.3
# Real artefacts crowd into fewer places than any simple rule predicts. Fixed, so that all samples share them.
_PRONENESS: Final = np.random.default_rng(0).lognormal(-(_SPREAD**2) / 2, _SPREAD, 4**_CONTEXT)


class _MessyLibrary(Library):
    def mate_order(self, rng: Generator, ends: I64) -> I64:
        """Hairpins belong to the second read, so `_copied` has chosen each molecule's strand already."""
        return ends

    def misread(self, rng: Generator, bases: U8, qualities: U8) -> tuple[U8, U8]:
        return echoed(rng, bases, qualities)


def messy_library(depth: float, slippage: Slippage = AMPLIFIED) -> Library:
    copying = partial(_copied, slippage=slippage)
    return _MessyLibrary(depth=depth, insert_mean=320, insert_deviation=90, copying=copying)


def _copied(
    rng: Generator, text: bytes, lefts: I64, sizes: I64, shortest: int, slippage: Slippage
) -> tuple[bytes, I64, I64]:
    strands = text + reverse_complement(text)
    lefts = np.where(rng.random(len(lefts)) < 0.5, lefts, len(strands) - lefts - sizes)
    molecules = _folded(rng, strands, lefts, sizes)
    return _with_adapters(rng, *stuttered(rng, *molecules, shortest, slippage), shortest)


def _folded(rng: Generator, strands: bytes, lefts: I64, sizes: I64) -> tuple[bytes, I64, I64]:
    """Molecules come in random order, so hairpins can take the place of the first, and the next ones turn."""
    folds = rng.permutation(_hairpin_sites(rng, strands, len(lefts)))[: len(lefts) // 2]
    made = [
        _hairpin(rng, strands, start, end, size) for (start, end), size in zip(folds, sizes, strict=False)
    ]
    turning = range(len(made), len(made) + round(_TURNED_SHARE * len(lefts)))
    made += [_turned(rng, strands, lefts[molecule], sizes[molecule]) for molecule in turning]
    lengths = np.array([len(molecule) for molecule in made], np.int64)
    starts = len(strands) + np.cumsum(lengths) - lengths
    return b"".join([strands, *made]), np.r_[starts, lefts[len(made) :]], np.r_[lengths, sizes[len(made) :]]


def _hairpin_sites(rng: Generator, strands: bytes, molecules: int) -> I64:
    """A row for each hairpin, with the start and end of its inverted repeat. Strong ones have many rows."""
    bases = np.frombuffer(strands, np.uint8)
    sites = []
    for loop, places, stems in _inverted_repeats(strands[: len(strands) // 2]):
        closing = min(1, (loop + 0.5) / 4) / (1 + (loop / 12) ** 2.6)  # Best with about four bases.
        odds = closing * _GAIN_PER_PAIR ** (stems - _HALFWAY_STEM)
        odds *= _proneness([bases[places - back] for back in range(_CONTEXT)])
        counts = rng.poisson(_HAIRPIN_CEILING * molecules / len(strands) * odds / (1 + odds))
        sites.append(np.column_stack([places - stems, places + loop + stems]).repeat(counts, axis=0))
    forward = np.concatenate(sites)
    return np.where(rng.random((len(forward), 1)) < 0.5, forward, len(strands) - forward[:, ::-1])


def _inverted_repeats(text: bytes) -> Iterator[tuple[int, I64, I64]]:
    """Each length of loop, with the places where such loops start and the pairs in their stems."""
    bases = np.frombuffer(text, np.uint8)
    partners = np.frombuffer(reverse_complement(text)[::-1], np.uint8)
    first, last = _MAX_LOOP, max(_MAX_LOOP, len(text) - 2 * _MAX_LOOP)
    further = np.arange(_MIN_STEM, _MAX_STEM)[:, None]
    for loop in range(_MAX_LOOP):
        inner, *pairs = (
            bases[first - 1 - n : last - 1 - n] == partners[first + loop + n : last + loop + n]
            for n in range(-1, _MIN_STEM)
        )
        # If the ends of the loop pair too, this repeat was met with a shorter loop.
        places = first + np.flatnonzero(np.all(pairs, axis=0) & ~(inner & (loop > 1)))
        paired = bases[places - 1 - further] == partners[places + loop + further]
        yield loop, places, _MIN_STEM + np.logical_and.accumulate(paired).sum(axis=0)


def _hairpin(rng: Generator, strands: bytes, start: int, end: int, size: int) -> bytes:
    """A molecule that ends in an inverted repeat with its loop reversed, and a copy of the few bases before it."""
    lead = min(start, round(rng.lognormal(1.8, 0.6)))
    folded = reverse_complement(strands[start - lead : end])
    return strands[max(0, start - max(size - len(folded), size // 4)) : start] + folded


def _turned(rng: Generator, strands: bytes, left: int, size: int) -> bytes:
    """A molecule that jumps to the nearest place on the other strand where its last few bases fit."""
    turn, overlap = int(left + rng.integers(_MAX_STEM, size)), int(rng.integers(3, 6))
    tip, across = strands[turn - overlap : turn], len(strands) - turn
    fits = (
        strands.rfind(tip, max(0, across - _MAX_LOOP), across),
        strands.find(tip, across, across + _MAX_LOOP),
    )
    near = [fit + overlap for fit in fits if 0 <= fit < len(strands) - size - overlap]
    resumed = min(near, key=lambda fit: abs(fit - across), default=turn)
    return strands[left:turn] + strands[resumed : resumed + left + size - turn]


def _with_adapters(rng: Generator, text: bytes, lefts: I64, sizes: I64, reach: int) -> tuple[bytes, I64, I64]:
    """Cut some inserts shorter than a read, and start others with the end of a second primer and its barcode."""
    longer, lefts, sizes = bytearray(text), lefts.copy(), sizes.copy()
    draws = rng.random(len(lefts))
    for molecule in np.flatnonzero(draws < _SHORT_SHARE + _PRIMER_SHARE):
        insert = text[lefts[molecule] : lefts[molecule] + sizes[molecule]]
        if draws[molecule] < _SHORT_SHARE:
            insert = insert[: rng.integers(_SHORTEST_INSERT, reach)]
        else:
            primer = reverse_complement(_SECOND_ADAPTER[: rng.integers(19, 26)])
            insert = primer + random_bases(rng, _BARCODE_LENGTH).tobytes() + insert
        noise = random_bases(rng, reach).tobytes()
        longer += reverse_complement(_SECOND_ADAPTER + noise)
        lefts[molecule], sizes[molecule] = len(longer), len(insert)
        longer += insert + _FIRST_ADAPTER + noise
    return bytes(longer), lefts, sizes


def echoed(rng: Generator, bases: U8, qualities: U8) -> tuple[U8, U8]:
    """Read some bases as the one before them. The chance depends on what came before, so on place and strand."""
    before = [np.roll(bases, back, axis=1) for back in range(1, _CONTEXT + 1)]
    run = np.logical_and.accumulate([earlier == before[0] for earlier in before]).sum(axis=0)
    rates = _ECHO_RATE * 1.7 ** (run - 1) * _proneness(before)
    rates[np.isin(before[0], list(b"GC"))] *= 4
    rates[(before[0] == ord("G")) & (bases == ord("T"))] *= 3
    rates[bases == before[0]] = rates[:, :_CONTEXT] = 0
    rates = np.minimum(rates, 0.4)
    draws = rng.random(bases.shape)
    # As many right bases get a low quality there as wrong ones, or the quality alone would give them away.
    lowered = np.where(draws < 2 * rates, rng.choice(_ECHO_QUALITIES, bases.shape), qualities)
    return np.where(draws < rates, before[0], bases), np.minimum(qualities, lowered)


def _proneness(context: Sequence[U8]) -> NDArray[np.float64]:
    """A factor, 1 on average, for each place with these bases around it. Two bits of a letter tell it apart."""
    codes = sum((bases >> 1 & 3).astype(np.intp) << 2 * number for number, bases in enumerate(context))
    return np.asarray(_PRONENESS[codes])

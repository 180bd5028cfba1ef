"""Stutter: a molecule gains or loses units of a tandem repeat while it is copied, so both its reads show it.

The rates roughly follow NA12878's Illumina reads at repeats where it has no variant: 0.1% of reads at a
homopolymer of 7, 1% at 9 and 20% at 20, and 1% at 7 copies of a longer unit.
"""

from collections import defaultdict
from typing import Final

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mpiseq.arrays import I64
from mpiseq.simulation.genome import TandemRepeats, find_tandem_repeats

# The highest rate, the copies at which half of it is reached, and the power by which it rises before that.
_HOMOPOLYMERS: Final = (0.25, 15, 7)
_LONGER_UNITS: Final = (0.1, 13, 4)
# The units gained, and how often.
_STEPS: Final = (-2, -1, 1, 2)
_STEP_SHARES: Final = (0.1, 0.57, 0.29, 0.04)


def stutter_rates(repeats: TandemRepeats) -> NDArray[np.float64]:
    """The share of molecules that slip at each repeat. It rises steeply with the copies, then levels off."""
    copies = repeats.lengths // repeats.periods
    ceiling, halfway, steepness = np.where(repeats.periods[:, None] == 1, _HOMOPOLYMERS, _LONGER_UNITS).T
    return np.asarray(ceiling / (1 + (halfway / copies) ** steepness))


def stuttered(rng: Generator, text: bytes, lefts: I64, sizes: I64, shortest: int) -> tuple[bytes, I64, I64]:
    """`text` with the molecules that slipped appended to it, and the place and size of every molecule."""
    repeats = find_tandem_repeats(text)
    by_left = np.argsort(lefts, kind="stable")
    firsts, lasts = np.searchsorted(lefts[by_left], [repeats.starts - sizes.max(), repeats.starts])
    slips = defaultdict(list)
    for start, period, length, first, last, rate in zip(
        *repeats, firsts, lasts, stutter_rates(repeats), strict=True
    ):
        near = by_left[first:last]
        spanning = near[lefts[near] + sizes[near] > start + length]
        for molecule in spanning[rng.random(len(spanning)) < rate]:
            slips[molecule].append((start - lefts[molecule], period))

    longer, lefts, sizes = bytearray(text), lefts.copy(), sizes.copy()
    for molecule, places in slips.items():
        bases = bytearray(text[lefts[molecule] : lefts[molecule] + sizes[molecule]])
        for at, period in reversed(places):
            change = period * rng.choice(_STEPS, p=_STEP_SHARES)
            if change > 0:
                bases[at:at] = bases[at : at + change]
            elif len(bases) + change >= shortest:
                del bases[at : at - change]
        lefts[molecule], sizes[molecule] = len(longer), len(bases)
        longer += bases
    return bytes(longer), lefts, sizes

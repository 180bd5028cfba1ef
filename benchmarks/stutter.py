"""Stutter: a molecule gains or loses units of a tandem repeat while it is copied, so both its reads show it.

The default rates roughly follow NA12878's Illumina reads at repeats where it has no variant: 0.1% of reads at a
homopolymer of 7, 1% at 9 and 20% at 20, and 1% at 7 copies of a longer unit.
"""

from collections import defaultdict
from typing import Final, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mpiseq.arrays import I64
from mpiseq.simulation.genome import TandemRepeats, find_tandem_repeats

# The highest rate, the copies at which half of it is reached, and the power by which it rises before that.
_HOMOPOLYMERS: Final = (0.25, 15, 7)
_LONGER_UNITS: Final = (0.1, 13, 4)
_STEPS: Final = (-2, -1, 1, 2)


class Slippage(NamedTuple):
    scale: float = 1
    """Multiplies the rate at short repeats. The rate at long ones levels off as before."""
    step_shares: tuple[float, ...] = (0.1, 0.57, 0.29, 0.04)
    """How often a slip loses two units, loses one, gains one and gains two."""
    shortest_homopolymer: int = 8


USUAL: Final = Slippage()
PCR_FREE: Final = Slippage(0.4)
"""As in na12878-wgs."""
PCR: Final = Slippage(2)
"""As in na12878-lanes."""
AMPLIFIED: Final = Slippage(40, (0.02, 0.2, 0.72, 0.06), 5)
"""As in hg002-hard, where even short homopolymers slip, and mostly grow."""


def stutter_rates(repeats: TandemRepeats, scale: float = 1) -> NDArray[np.float64]:
    """The share of molecules that slip at each repeat. It rises steeply with the copies, then levels off."""
    copies = repeats.lengths // repeats.periods
    ceiling, halfway, steepness = np.where(repeats.periods[:, None] == 1, _HOMOPOLYMERS, _LONGER_UNITS).T
    return np.asarray(ceiling / (1 + (halfway / copies) ** steepness / scale))


def stuttered(
    rng: Generator, text: bytes, lefts: I64, sizes: I64, shortest: int, slippage: Slippage = USUAL
) -> tuple[bytes, I64, I64]:
    """`text` with the molecules that slipped appended to it, and the place and size of every molecule."""
    repeats = find_tandem_repeats(text, slippage.shortest_homopolymer)
    by_left = np.argsort(lefts, kind="stable")
    firsts, lasts = np.searchsorted(lefts[by_left], [repeats.starts - sizes.max(), repeats.starts])
    slips = defaultdict(list)
    for start, period, length, first, last, rate in zip(
        *repeats, firsts, lasts, stutter_rates(repeats, slippage.scale), strict=True
    ):
        near = by_left[first:last]
        spanning = near[lefts[near] + sizes[near] > start + length]
        for molecule in spanning[rng.random(len(spanning)) < rate]:
            slips[molecule].append((start - lefts[molecule], period))

    longer, lefts, sizes = bytearray(text), lefts.copy(), sizes.copy()
    for molecule, places in slips.items():
        bases = bytearray(text[lefts[molecule] : lefts[molecule] + sizes[molecule]])
        for at, period in reversed(places):
            change = period * rng.choice(_STEPS, p=slippage.step_shares)
            if change > 0:
                bases[at:at] = bases[at : at + change]
            elif len(bases) + change >= shortest:
                del bases[at : at - change]
        lefts[molecule], sizes[molecule] = len(longer), len(bases)
        longer += bases
    return bytes(longer), lefts, sizes

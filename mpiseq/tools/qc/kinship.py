"""How alike samples' fingerprints are, and what relation that shows."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import F64, I64, U64, Bool
from mpiseq.tools.qc._kinship import compare
from mpiseq.tools.qc.fingerprints import Fingerprint

SAME: Final = "same person"
PARENT: Final = "parent and child"
SIBLINGS: Final = "siblings"
SECOND_DEGREE: Final = "second degree"
UNRELATED: Final = "unrelated"
UNKNOWN: Final = "unknown"

_LOCUS = 10_000
"""Nearby sites are inherited together, so they say little more than one."""
_FEWEST_LOCI = 8
_FEWEST_HETS = 120


class Likeness(NamedTuple):
    """Of one sample with each of some others: the sites that both have a genotype at, and either an ALT allele."""

    both_heterozygous: I64
    one_heterozygous: I64
    opposite: I64
    """One has only the REF allele, and the other only the ALT. A parent and child have none such."""
    both_homozygous: I64
    loci: I64
    """At most so many stretches of the genome have their sites."""

    @property
    def sites(self) -> I64:
        return self.both_heterozygous + self.both_homozygous + self.differing

    @property
    def differing(self) -> I64:
        return self.one_heterozygous + self.opposite

    @property
    def kinship(self) -> F64:
        """KING's robust estimate: 0.5 for one person, 0.25 for the first degree, 0 for strangers. Or else NaN."""
        hets = 2 * self.both_heterozygous + self.one_heterozygous
        kinship: F64 = (self.both_heterozygous - 2 * self.opposite) / np.where(hets, hets, np.nan)
        return kinship

    @property
    def are_two(self) -> Bool:
        """A few sites prove that much."""
        return (self.differing >= 4) & (self.differing > 0.2 * self.sites)

    @property
    def may_be_one(self) -> Bool:
        """At a single locus, two people may look so too."""
        return (self.both_heterozygous >= 15) & (self.differing <= 0.1 * self.sites)

    @property
    def rule_out_parent(self) -> Bool:
        return (self.opposite >= 3) & (self.opposite > 0.015 * self.sites)

    @property
    def relations(self) -> NDArray[np.str_]:
        kinship, is_spread = self.kinship, self.loci >= _FEWEST_LOCI
        is_enough = (
            is_spread & self.are_two & (2 * self.both_heterozygous + self.one_heterozygous >= _FEWEST_HETS)
        )
        # The bounds between degrees are KING's. A parent is told by sharing an allele everywhere.
        tests = {
            SAME: is_spread & self.may_be_one,
            UNKNOWN: ~is_enough,
            PARENT: (kinship > 0.125) & (self.opposite <= 0.008 * self.sites),
            SIBLINGS: kinship > 2**-2.5,
            SECOND_DEGREE: kinship > 2**-3.5,
        }
        return np.select(list(tests.values()), list(tests), UNRELATED)


class Genotypes:
    """Of many samples, at the sites of all. Each takes three bits a site."""

    def __init__(self, packed: Sequence[str]) -> None:
        """The fingerprints come as text, and are unpacked one at a time."""
        sites = np.empty(0, np.int64)
        for start in range(0, len(packed), 64):
            some = (Fingerprint.from_text(text).genotypes.keys for text in packed[start : start + 64])
            sites = np.unique(np.concatenate([sites, *some]))
        self._bits: U64 = np.zeros((len(packed), 3, -(-len(sites) // 64)), np.uint64)
        self._loci = np.zeros(len(packed), np.int64)
        for row, fingerprint in enumerate(map(Fingerprint.from_text, packed)):
            own, copies = fingerprint.genotypes
            all_copies = np.where(fingerprint.known.holds(sites // 4), 0, -1)
            all_copies[sites.searchsorted(own)] = copies
            bits = np.packbits(all_copies == np.arange(3)[:, None], axis=1)
            self._bits[row].view(np.uint8)[:, : bits.shape[1]] = bits
            self._loci[row] = len(np.unique(own // 4 // _LOCUS))

    def with_later(self, row: int) -> Likeness:
        counts = compare(self._bits[row], self._bits[row + 1 :])
        return Likeness(*counts.T, np.minimum(self._loci[row], self._loci[row + 1 :]))  # type: ignore[call-arg]

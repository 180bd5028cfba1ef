"""A sample's genotypes on a fixed choice of the genome's tiles, few enough to keep for good.

Each tile has a level, from its place alone, and half as many tiles reach each next one. A fingerprint has the lowest
level that fits its size. So those of a panel, an exome and a genome are of one size, and still share tiles.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64, ranges
from mpiseq.formats import zstd
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.qc.depth import Depth, changes
from mpiseq.tools.qc.tally import NOTHING, Tally

TILE: Final = 1024
_MOST_ROWS = 16_384
"""Sites and stretches together."""


class Fingerprint(NamedTuple):
    level: int = 0
    edges: Tally = NOTHING
    """Of the stretches whose genotypes are known. Where two regions' stretches meet, these cancel."""
    genotypes: Tally = NOTHING
    """Copies of the ALT allele, by 4 x place + base. The rest of the stretches is as the reference."""

    @classmethod
    def of(cls, known: Intervals, genotypes: Tally) -> Fingerprint:
        return cls.joined([cls(0, changes(*known.places), genotypes)])

    @classmethod
    def joined(cls, parts: Iterable[Fingerprint]) -> Fingerprint:
        """Of neighbouring regions. The result does not depend on the cuts."""
        levels, edges, genotypes = zip(cls(), *parts, strict=True)
        whole = cls(0, Tally.sum(edges), Tally.sum(genotypes))._at(max(levels))
        while len(whole.edges.keys) // 2 + len(whole.genotypes.keys) > _MOST_ROWS:
            whole = whole._at(whole.level + 1)
        return whole

    @property
    def known(self) -> Intervals:
        return Depth([self.edges]).at_least(1)

    def _at(self, level: int) -> Fingerprint:
        if level == self.level:
            return self
        known = self.known
        tiles, _ = ranges(known.places[0] // TILE, -(-known.places[1] // TILE))
        tiles = tiles[_scrambled(tiles) % (1 << level) == 0]
        known = known.intersect(Intervals.from_places(tiles * TILE, (tiles + 1) * TILE))
        is_kept = known.holds(self.genotypes.keys // 4)
        return Fingerprint(level, changes(*known.places), Tally(*(row[is_kept] for row in self.genotypes)))

    def to_text(self) -> str:
        """For JSON."""
        sites = 3 * self.genotypes.keys + self.genotypes.counts
        steps = (np.diff(rising, prepend=0) for rising in (self.edges.keys, sites))
        numbers = np.concatenate([[self.level, len(self.edges.keys)], *steps]).astype("<i8")
        # With bytes of equal weight together, most of this is runs of zeros.
        return base64.b64encode(zstd.compress(numbers.view(np.uint8).reshape(-1, 8).T.tobytes())).decode()

    @classmethod
    def from_text(cls, text: str) -> Fingerprint:
        """Raises ValueError if it is damaged."""
        planes = np.frombuffer(zstd.decompress(base64.b64decode(text)), np.uint8)
        numbers = np.frombuffer(planes.reshape(8, -1).T.tobytes(), "<i8")
        level, count = numbers[:2].tolist()
        edges, sites = np.cumsum(numbers[2 : 2 + count]), np.cumsum(numbers[2 + count :])
        return cls(level, changes(edges[::2], edges[1::2]), Tally(*np.divmod(sites, 3)))


def _scrambled(tiles: I64) -> I64:
    """SplitMix64's mixer. Stored fingerprints rest on it."""
    bits = tiles.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return (bits >> np.uint64(32)).astype(np.int64)

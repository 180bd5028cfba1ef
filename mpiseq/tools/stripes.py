"""Stripes of the genome, which ranks own in turn. They decide where records wait, and never change a result."""

from collections.abc import Iterator

import numpy as np

from mpiseq.arrays import I64, U64, equal_runs
from mpiseq.formats.bam.records import position_key
from mpiseq.tools.regions import GenomeBins

# A stripe is crowded if it has this many times its share of a chunk, and this share of a rank's.
_TIMES_ITS_SHARE = 3
_SHARE_OF_A_RANK = 0.25
_RECORDS_BY_CHANCE = 32


class Stripes:
    def __init__(self, bins: GenomeBins, count: int, ranks: int, first_owner: int = 0) -> None:
        starts = np.unique(np.arange(count) * bins.count // count) * bins.width
        contigs = np.searchsorted(bins.starts, starts, "right") - 1
        places = zip(contigs.tolist(), (starts - bins.starts[contigs]).tolist(), strict=True)
        self._first_keys = np.array(
            [position_key(contig, start or -1) for contig, start in places], np.uint64
        )
        self._ranks, self._first_owner = ranks, first_owner

    def key_ranges(self) -> list[tuple[int, int]]:
        firsts = self._first_keys.tolist()
        return list(zip(firsts, [*firsts[1:], (1 << 64) - 1], strict=True))

    def of(self, keys: U64) -> I64:
        return np.searchsorted(self._first_keys, keys, "right") - 1

    def owners(self, keys: U64, turn: int) -> I64:
        """The rank for each record of a chunk.

        A crowded stripe, as of an amplicon, has another owner in each `turn`, so all ranks hold about as much.
        """
        stripes, count = self.of(keys), len(self._first_keys)
        share = max(_TIMES_ITS_SHARE / count, _SHARE_OF_A_RANK / self._ranks)
        is_crowded = np.bincount(stripes, minlength=count) > min(share, 0.75) * len(keys) + _RECORDS_BY_CHANCE
        owners: I64 = ((self._first_owner + np.arange(count) + is_crowded * turn) % self._ranks)[stripes]
        return owners

    def runs(self, keys: U64) -> Iterator[tuple[int, int]]:
        """The start and stop of each stripe's sorted keys."""
        return equal_runs(self.of(keys))

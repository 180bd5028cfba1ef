"""Sparse counts, which add up exactly in any order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64


class Tally(NamedTuple):
    keys: I64
    """Ascending."""
    counts: I64
    """None is 0."""

    @classmethod
    def of(cls, keys: I64, counts: I64 | int = 1) -> Tally:
        order = np.argsort(keys, kind="stable")
        keys, counts = keys[order], np.broadcast_to(counts, keys.shape)[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        sums = np.add.reduceat(counts, firsts, dtype=np.int64)
        return cls(keys[firsts[sums != 0]], sums[sums != 0])

    @classmethod
    def of_table(cls, table: I64) -> Tally:
        keys = np.flatnonzero(table)
        return cls(keys, table.ravel()[keys])

    @classmethod
    def sum(cls, tallies: Iterable[Tally]) -> Tally:
        return cls.of(*map(np.concatenate, zip(NOTHING, *tallies, strict=True)))

    def table(self, *shape: int) -> I64:
        table = np.zeros(shape, np.int64)
        table.flat[self.keys] = self.counts
        return table


NOTHING = Tally(np.empty(0, np.int64), np.empty(0, np.int64))

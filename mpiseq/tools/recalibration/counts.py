"""Observations and errors by covariate, which add up exactly however the reads were divided."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from isal import isal_zlib

from mpiseq.arrays import I64, Bytes

_FORMAT = b"recalibration counts 1\n"
_ROW_BYTES = 3 * 8


@dataclass(frozen=True, eq=False)
class Counts:
    """The cells that hold an observation. `Counts()` has none."""

    keys: I64 = field(default_factory=lambda: np.empty(0, np.int64))
    """Ascending indices into an array of read groups by qualities by cells."""
    totals: I64 = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """The observations and errors of each."""

    def __add__(self, other: Counts) -> Counts:
        keys = np.concatenate([self.keys, other.keys])
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        totals = np.concatenate([self.totals, other.totals]).take(order, axis=0)
        return Counts(keys[order[firsts]], np.add.reduceat(totals, firsts))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Counts)
            and np.array_equal(self.keys, other.keys)
            and np.array_equal(self.totals, other.totals)
        )

    def to_bytes(self) -> bytes:
        rows = np.column_stack([np.diff(self.keys, prepend=0), self.totals]).astype("<i8")
        # The numbers are small: with bytes of equal weight together, most of this is runs of zeros.
        return _FORMAT + isal_zlib.compress(rows.view(np.uint8).T.tobytes())

    @classmethod
    def from_bytes(cls, packed: Bytes) -> Counts:
        content = bytes(packed)
        if not content.startswith(_FORMAT):
            raise ValueError("not recalibration counts of this version")
        planes = np.frombuffer(isal_zlib.decompress(content[len(_FORMAT) :]), np.uint8)
        rows = np.frombuffer(planes.reshape(_ROW_BYTES, -1).T.tobytes(), "<i8").reshape(-1, 3)
        return cls(np.cumsum(rows[:, 0]), rows[:, 1:].copy())

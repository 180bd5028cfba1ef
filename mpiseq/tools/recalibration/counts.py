"""Observations and errors by covariate, which add up exactly however the reads were divided."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from isal import isal_zlib

from mpiseq.arrays import I64, Bytes
from mpiseq.tools.recalibration.covariates import CELLS, NO_CONTEXT, QUALITIES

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
        if not len(self.keys):
            return other
        places = np.searchsorted(self.keys, other.keys)
        is_new = self.keys.take(places, mode="clip") != other.keys
        keys = np.insert(self.keys, places[is_new], other.keys[is_new])
        totals = np.insert(self.totals, places[is_new], 0, axis=0)
        totals[places + np.cumsum(is_new) - is_new] += other.totals
        return Counts(keys, totals)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Counts)
            and np.array_equal(self.keys, other.keys)
            and np.array_equal(self.totals, other.totals)
        )

    @property
    def bases_per_group(self) -> int:
        """The mean over the read groups that have any. Each base is in the cell of one cycle."""
        groups = len(np.unique(self.keys // (QUALITIES * CELLS)))
        return int(self.totals[self.keys % CELLS > NO_CONTEXT, 0].sum()) // max(1, groups)

    def to_bytes(self) -> bytes:
        # The numbers are small: with bytes of equal weight together, most of this is runs of zeros.
        packer, packed = isal_zlib.compressobj(), [_FORMAT]
        for column in (np.diff(self.keys, prepend=0), *self.totals.T):
            packed.append(packer.compress(column.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes()))
        return b"".join([*packed, packer.flush()])

    @classmethod
    def from_bytes(cls, packed: Bytes) -> Counts:
        content = bytes(packed)
        if not content.startswith(_FORMAT):
            raise ValueError("not recalibration counts of this version")
        planes = np.frombuffer(isal_zlib.decompress(content[len(_FORMAT) :]), np.uint8)
        rows = np.frombuffer(planes.reshape(_ROW_BYTES, -1).T.tobytes(), "<i8").reshape(-1, 3)
        return cls(np.cumsum(rows[:, 0]), rows[:, 1:].copy())

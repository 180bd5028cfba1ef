"""GATK's model of one read group's errors, and its ways to make do with fewer quality values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpiseq.arrays import I64, U8
from mpiseq.errors import UsageError
from mpiseq.tools.recalibration import _model
from mpiseq.tools.recalibration.covariates import CELLS, MAX_QUALITY, MIN_QUALITY, NO_CONTEXT, QUALITIES


class Rows(NamedTuple):
    keys: I64
    totals: NDArray[np.float64]
    """Observations and errors. GATK counts fractions of an error when it uses BAQ."""

    def empirical(self, priors: ArrayLike) -> I64:
        return _model.empirical_qualities(self.totals, np.full(len(self.keys), priors, np.float64))


@dataclass(frozen=True, eq=False)
class GroupModel:
    reported: float
    """The quality of the mean reported error rate."""
    overall: Rows
    by_quality: Rows
    by_cell: Rows
    """Keyed by quality * CELLS + cell."""

    @classmethod
    def of(cls, keys: I64, counts: I64) -> GroupModel:
        totals = counts.astype(np.float64)
        qualities, cells = np.divmod(keys, CELLS)
        is_cycle = cells > NO_CONTEXT
        # Each base has exactly one cycle.
        seen, firsts = np.unique(qualities[is_cycle], return_index=True)
        by_quality = np.add.reduceat(totals[is_cycle], firsts)
        overall = by_quality.sum(axis=0, keepdims=True)
        expected = math.fsum(n * _error_rate(q) for q, n in zip(seen, by_quality[:, 0], strict=True))
        return cls(
            # Rounded as in the report, so that applying the report gives the same qualities.
            round(-10 * math.log10(expected / overall[0, 0]), 4),
            Rows(np.zeros(1, np.int64), overall),
            Rows(seen, by_quality),
            Rows(keys[cells != NO_CONTEXT], totals[cells != NO_CONTEXT]),
        )

    def terms(self) -> NDArray[np.int8]:
        """By quality and cell: a base's new quality is its context's term plus its cycle's."""
        levels = np.full(QUALITIES, self.overall.empirical(self.reported)[0])
        levels[self.by_quality.keys] = self.by_quality.empirical(levels[0])
        terms = np.repeat(levels.astype(np.int8)[:, None], CELLS, axis=1)
        terms.flat[self.by_cell.keys] = self.by_cell.empirical(levels[self.by_cell.keys // CELLS])
        terms[:, : NO_CONTEXT + 1] -= levels.astype(np.int8)[:, None]
        return terms


def static_bins(bins: Sequence[int]) -> U8:
    """What each quality becomes: the bin nearest in error rate. As in GATK, 6 joins two or more bins."""
    if not all(MIN_QUALITY <= level <= MAX_QUALITY for level in bins):
        raise UsageError(
            f"--quality-bins takes qualities from {MIN_QUALITY} to {MAX_QUALITY}, such as 10,20,30. "
            "Lower qualities are always kept as they are."
        )
    binned = np.arange(QUALITIES, dtype=np.uint8)
    if bins:
        levels = sorted({*bins, MIN_QUALITY} if len(set(bins)) > 1 else bins)
        for quality in range(MIN_QUALITY, QUALITIES):
            binned[quality] = min(levels, key=lambda level: abs(_error_rate(level) - _error_rate(quality)))
    return binned


def quantize(histogram: Sequence[int], levels: int) -> list[int]:
    """What each quality becomes when neighbours are merged, cheapest first, until `levels` are left."""

    def rate(start: int, stop: int) -> float:
        observations = sum(histogram[start:stop])
        errors = sum(int(histogram[quality] * _error_rate(quality)) for quality in range(start, stop))
        return (errors + 1) / (observations + 1) if observations else 0

    @cache
    def cost(start: int, stop: int) -> float:
        if not (merged := rate(start, stop)):
            return 0
        usable = range(max(start, MIN_QUALITY + 1), stop)
        return math.fsum(abs(quality / 10 + math.log10(merged)) * histogram[quality] for quality in usable)

    def level(start: int, stop: int) -> int:
        if stop - start == 1:
            return start
        merged = rate(start, stop)
        return min(max(round(-10 * math.log10(merged)), 1), MAX_QUALITY) if merged else MAX_QUALITY

    edges = list(range(len(histogram) + 1))
    while len(edges) > levels + 1:
        del edges[min(range(1, len(edges) - 1), key=lambda i: cost(edges[i - 1], edges[i + 1]))]
    return [level(start, stop) for start, stop in pairwise(edges) for _ in range(start, stop)]


def _error_rate(quality: int) -> float:
    return math.pow(10, -quality / 10)

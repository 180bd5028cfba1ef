"""Figures for each lane, and whether a lane holds the same person as the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpiseq.arrays import F64, I64, c_strings
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.qc import _counting
from mpiseq.tools.qc.population import joint_genotypes
from mpiseq.tools.qc.tally import Tally

_ALT_SHARES = np.array([0.02, 0.5, 0.98])
_HETEROZYGOSITY = 1e-3
_ODD_SITES = 0.01
"""The share at which even one person's lanes disagree. It bounds what one site can prove."""
_STEPS_IN_A_LOD = 1000


class LaneNumbers:
    """A sample's read groups, in the order of their IDs."""

    def __init__(self, read_groups: Sequence[ReadGroup]) -> None:
        self.ids = sorted((group.id for group in read_groups), key=str.encode)
        self._rows = c_strings([name.encode() for name in self.ids])

    def __len__(self) -> int:
        return len(self.ids)

    def of(self, records: Records) -> I64:
        """-1 for a record that names none of several."""
        if len(self) == 1:
            return np.zeros(len(records), np.int64)
        return _counting.read_group_rows(records.data, records.offsets, self._rows)

    def count(self, records: Records) -> Tally:
        return Tally.of_table(
            _counting.count_lanes(records.data, records.offsets, self.of(records), len(self))
        )

    def figures(self, counted: Tally, reads: int) -> dict[str, Any]:
        """For run.json. Nothing unless all of the sample's reads were counted."""
        table = counted.table(len(self) + 1, len(_counting.LANE_TOTALS))
        whole = _figures(table.sum(axis=0))
        if whole["reads"] != reads:
            return {}
        return {
            "adapters": whole["adapters"],
            "lanes": dict(zip(self.ids, map(_figures, table), strict=False)),
        }

    def strangeness(self, weighed: Tally) -> dict[str, float]:
        """From the sum of `weigh_lanes`: each lane's LOD, if there are several."""
        lods = weighed.table(len(self)) / _STEPS_IN_A_LOD
        return dict(zip(self.ids, lods.tolist(), strict=True)) if len(self) > 1 else {}


def _figures(row: I64) -> dict[str, Any]:
    totals = dict(zip(_counting.LANE_TOTALS, row.tolist(), strict=True))

    def share(part: str, whole: str) -> float | None:
        return totals[part] / totals[whole] if totals[whole] else None

    return {
        "reads": totals["reads"],
        "bases": totals["bases"],
        "q30": share("q30_bases", "graded_bases"),
        "mapped": share("mapped", "reads"),
        "error_rate": share("mismatches", "compared_bases"),
        "duplicates": share("duplicates", "mapped"),
        "adapters": share("with_adapter", "reads"),
    }


def weigh_lanes(alleles_by_lane: Tally, lanes: int) -> Tally:
    """By lane, the log odds that it is from a child of the person in the other lanes, and not from that person.

    A stranger differs still more. The terms are rounded, so that their sum does not depend on the regions.
    """
    cells, places = np.unique(alleles_by_lane.keys // 2, return_inverse=True)
    own = Tally(2 * places + alleles_by_lane.keys % 2, alleles_by_lane.counts).table(len(cells), 2)
    _, firsts, sites = np.unique(cells // lanes, return_index=True, return_inverse=True)
    one, others = _likelihoods(own), _likelihoods(np.add.reduceat(own, firsts)[sites] - own)
    apart = joint_genotypes(2, is_child=True) * _HETEROZYGOSITY
    apart[0, 0] = 1 - apart.sum()
    as_two = np.einsum("sg,gh,sh->s", one, apart, others)
    as_one = np.einsum("sg,g,sg->s", one, apart.sum(axis=0), others)
    lods = np.log10(as_two / ((1 - _ODD_SITES) * as_one + _ODD_SITES * as_two))
    return Tally.of(cells % lanes, np.rint(lods * _STEPS_IN_A_LOD).astype(np.int64))


def _likelihoods(reads: I64) -> F64:
    logs = reads[:, :1] * np.log1p(-_ALT_SHARES) + reads[:, 1:] * np.log(_ALT_SHARES)
    relative: F64 = np.exp(logs - logs.max(axis=1, keepdims=True))
    return relative

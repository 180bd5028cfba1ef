"""Gives reads the qualities that a table predicts."""

from collections.abc import Sequence

import numpy as np

from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.recalibration import _applying
from mpiseq.tools.recalibration.covariates import (
    CELLS,
    CONTEXT_CELLS,
    MAX_QUALITY,
    NO_CONTEXT,
    QUALITIES,
    Groups,
    refuse_unfit,
)
from mpiseq.tools.recalibration.model import static_bins
from mpiseq.tools.recalibration.table import Table


class Recalibrator:
    """Without a table it only bins. Threads may share one."""

    def __init__(
        self,
        table: Table | None,
        read_groups: Sequence[ReadGroup],
        bins: Sequence[int] = (),
        keep_original: bool = False,
    ) -> None:
        self._keep_original = keep_original
        self._groups = Groups(read_groups)
        self._binned = static_bins(bins)
        self._by_sum = self._binned[np.arange(256, dtype=np.uint8).view(np.int8).clip(1, MAX_QUALITY)]
        self._terms = None
        if table is not None:
            if missing := table.missing_read_groups(read_groups):
                raise InputError(
                    f"the recalibration table lacks the read groups {', '.join(map(repr, missing))} (named by "
                    "PU, or else ID). Give a table made from these reads, or make one with --known-sites."
                )
            self._terms = np.zeros((len(self._groups.names), QUALITIES, CELLS), np.int8)
            for terms, name in zip(self._terms, self._groups.names, strict=True):
                if model := table.groups[name]:
                    terms[:] = model.terms()
                else:
                    terms[:, NO_CONTEXT + 1 :] = np.arange(QUALITIES)[:, None]

    def apply(self, records: Records) -> Records:
        """A writable copy with the new qualities, and without the indel qualities BI and BD."""
        data, offsets = _applying.copy_with_tags(records.data, records.offsets, self._keep_original)
        if self._terms is None:
            _applying.bin_qualities(data, offsets, self._binned)
        else:
            groups = _applying.recalibrate(
                data,
                offsets,
                self._groups.ids,
                self._groups.numbers,
                CONTEXT_CELLS,
                self._terms,
                self._by_sum,
            )
            refuse_unfit(records, groups)
        return Records(data, offsets)

"""Lets a spliced read count as one read for each of its exons."""

from collections.abc import Iterable, Iterator

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bam.records import Records
from mpiseq.tools.callers.base import locus
from mpiseq.tools.callers.haplotype import _exons


def by_exon(batches: Iterable[Records]) -> Iterator[Records]:
    """Sorted records without introns. An exon waits until the records have come to its place."""
    waiting: list[Records] = []
    for batch in filter(len, batches):
        exons = _exons.split(batch.data, batch.offsets)
        if not (exons or waiting):
            yield batch
            continue
        records = Records.concatenate([*waiting, Records(*exons) if exons else batch])
        starts = _starts(records)
        order = np.argsort(starts, kind="stable")
        due, later = np.split(order, np.searchsorted(starts[order], _starts(batch)[-1:], "right"))
        waiting = [records.take(later)] if len(later) else []
        yield records.take(due)
    yield from waiting


def _starts(records: Records) -> I64:
    contigs, starts, _ = records.spans()
    return locus(contigs, starts)

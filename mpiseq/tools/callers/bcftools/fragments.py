"""Which reads bcftools is given, and how much of each."""

from typing import Final

import numpy as np

from mpiseq.arrays import Bool
from mpiseq.formats.bam.records import DUPLICATE, PAIRED, PROPER_PAIR, QC_FAIL, SECONDARY, Records
from mpiseq.tools.callers import _mates, _reads

_FURTHEST_MATE: Final = 10_000
"""BWA too takes no longer insert for a fragment."""


def usable(records: Records, count_orphans: bool = False) -> Bool:
    """The reads that mpileup takes, and pairs that are plainly one fragment though the aligner did not say so."""
    flags = records.flags()
    is_proper = flags & (PAIRED | PROPER_PAIR) != PAIRED
    is_proper |= _mates.face_their_mates(records.data, records.offsets, _FURTHEST_MATE)
    wanted: Bool = (flags & (SECONDARY | QC_FAIL | DUPLICATE) == 0) & (count_orphans | is_proper)
    return wanted & _reads.have_aligned_bases(records.data, records.offsets)


def without_adapters(reads: Records, bases: bytes, origin: int) -> Records:
    """One contig's sorted reads, clipped at the ends of their fragments. `bases` begin at `origin`."""
    clipped = Records(*_mates.clip_adapters(reads.data, reads.offsets, bases, origin))
    starts = clipped.spans().starts
    return clipped.take(np.argsort(starts, kind="stable")) if (np.diff(starts) < 0).any() else clipped

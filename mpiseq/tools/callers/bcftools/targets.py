"""Chooses the few columns and reads from which bcftools makes the same calls as from all of them.

Nearly all of mpileup's time goes into columns that cannot give a call. But the others cannot be taken alone,
because it changes base qualities as it goes. It applies BAQ to a read once, at the first suspicious column
that it visits, and it merges the qualities of overlapping mates when it reads the second. So it must also
visit the columns at which these things happen to the reads over a candidate.
"""

from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64, Bool
from mpiseq.formats.bam.records import Records

_NOWHERE = np.iinfo(np.int64).max


class Targets(NamedTuple):
    columns: I64
    reads: Bool
    """Those over any of the columns."""
    bystanders: Bool
    """Reads that only count towards whether a column is suspicious. Their qualities do not matter."""


def choose_targets(reads: Records, candidates: I64, suspicious: I64, before_indels: I64) -> Targets:
    """The columns are those that `_columns.survey` lists. There must be a candidate."""
    _, starts, ends = reads.spans()
    witnesses = _first_from(candidates, starts) < ends
    entangled = _in_overlapping_templates(reads, starts, ends, witnesses)
    needed = witnesses | entangled

    # What happens to a read after its last candidate matters only if a mate can inherit it.
    last_candidates = candidates[np.searchsorted(candidates, ends) - 1]
    since, until = starts[needed], np.where(entangled, ends, last_candidates + 1)[needed]
    first_suspicious = _first_from(suspicious, since)
    furthest = np.append(0, np.maximum.accumulate(np.minimum(until, first_suspicious)))
    reached = before_indels < furthest[np.searchsorted(since, before_indels, "right")]

    # mpileup reads one record ahead, so the record before a mate decides when qualities are merged.
    pacemakers = entangled | np.append(entangled[1:], False)
    columns = np.unique(
        np.r_[
            candidates, first_suspicious[first_suspicious < until], before_indels[reached], starts[pacemakers]
        ]
    )
    return Targets(columns, _first_from(columns, starts) < ends, ~needed)


def _first_from(columns: I64, starts: I64) -> I64:
    return np.append(columns, _NOWHERE)[np.searchsorted(columns, starts)]


def _in_overlapping_templates(reads: Records, starts: I64, ends: I64, witnesses: Bool) -> Bool:
    """The records of each template that has a witness, and in which two records overlap."""
    hashes = reads.name_hashes()
    witnessed = np.sort(hashes[witnesses])
    related = np.flatnonzero(np.append(witnessed, np.uint64(0))[np.searchsorted(witnessed, hashes)] == hashes)
    by_name = related[np.argsort(hashes[related], kind="stable")]
    left, right = by_name[:-1], by_name[1:]
    overlapping = (hashes[left] == hashes[right]) & (starts[right] < ends[left])
    result = np.zeros(len(reads), np.bool_)
    result[related] = np.isin(hashes[related], hashes[left[overlapping]])
    return result

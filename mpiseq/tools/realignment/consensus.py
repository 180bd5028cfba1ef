"""Chooses the one indel that best explains a target's reads, and places the reads on it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.tools.realignment._pile import Pile
from mpiseq.tools.realignment.limits import MAX_CONSENSUSES
from mpiseq.tools.realignment.targets import Indel

_MIN_GAIN = 50  # A log odds of 5, in Phred units.
_MISMATCHING_COLUMN = 0.15
_LEFT_AFTER_CLEANING = 0.25


class Placement(NamedTuple):
    """A read's unclipped bases across one indel. They may begin or end inside an insertion."""

    start: int
    before: int
    inserted: int
    deleted: int


def place_reads(pile: Pile, reference: bytes, known: Sequence[Indel]) -> dict[int, Placement]:
    """The reads that are better off across the best indel, if that is convincing."""
    candidates = _candidates(pile, reference, known)
    if not candidates:
        return {}
    fits = ((indel, *pile.fit(_with_indel(reference, indel))) for indel in candidates)
    indel, cost, offsets = min(fits, key=lambda fit: fit[1])
    if pile.cost - cost < _MIN_GAIN:
        return {}
    placements = _across(indel, offsets, pile.lengths)
    return placements if _reduces_entropy(pile.columns({}), pile.columns(placements)) else {}


def _candidates(pile: Pile, reference: bytes, known: Sequence[Indel]) -> list[Indel]:
    """The indels in most reads. They stay in the order that settles ties: known ones, then as reads have them."""
    support: Counter[Indel] = Counter()
    for (start, deleted, inserted), count in Counter([*known, *pile.indels()]).items():
        if 0 < start <= len(reference) - deleted and not inserted.strip(b"ACGT"):
            support[_leftmost(reference, start, deleted, inserted)] += count
    kept = dict(support.most_common(MAX_CONSENSUSES))
    return [indel for indel in support if indel in kept]


def _leftmost(reference: bytes, start: int, deleted: int, inserted: bytes) -> Indel:
    size = deleted or len(inserted)
    longer = reference[: start + deleted] + inserted
    bases = np.frombuffer(longer, np.uint8)
    # An indel slides left for as long as the sequence repeats with its period.
    breaks = np.flatnonzero(bases[:start] != bases[size:])
    start = int(breaks[-1]) + 1 if len(breaks) else 0
    return Indel(start, deleted, longer[start : start + len(inserted)])


def _with_indel(reference: bytes, indel: Indel) -> bytes:
    return reference[: indel.start] + indel.inserted + reference[indel.start + indel.deleted :]


def _across(indel: Indel, offsets: I64, lengths: I64) -> dict[int, Placement]:
    """Reads that lie wholly beside the indel, or wholly in it, keep their alignment."""
    indel_end = indel.start + len(indel.inserted)
    ends = offsets + lengths
    before = np.maximum(indel.start - offsets, 0)
    inserted = np.minimum(ends, indel_end) - np.maximum(offsets, indel.start)
    reads = np.flatnonzero(
        (offsets >= 0) & (offsets < indel_end) & (ends > indel.start) & (inserted < lengths)
    )
    rows = np.column_stack([np.minimum(offsets, indel.start), before, inserted])[reads].tolist()
    return {
        read: Placement(start, matched, extra, indel.deleted)
        for read, (start, matched, extra) in zip(reads.tolist(), rows, strict=True)
    }


def _reduces_entropy(before: I64, after: I64) -> bool:
    """Whether fewer columns mismatch afterwards, rather than the mismatches having moved elsewhere."""
    changed = before[1] != after[1]
    old, new = (sums[1, changed] / np.maximum(sums[0, changed], 1) for sums in (before, after))
    mismatched = old > _MISMATCHING_COLUMN
    mismatching = new > np.where(mismatched, old * _LEFT_AFTER_CLEANING, _MISMATCHING_COLUMN)
    return bool(not mismatched.any() or mismatching.sum() < mismatched.sum())

"""Finds the stretches that are worth realigning. A locus is `contig << 32 | position`."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from mpiseq.arrays import I64, equal_runs
from mpiseq.formats.contigs import Interval
from mpiseq.tools.realignment.limits import MAX_GROWTH, MAX_READS, MAX_TARGET

POSITION_MASK = 0xFFFFFFFF
_LOOKUP_BITS = 16


class KnownIndel(Protocol):
    """One ALT allele of a VCF row. `start` is the 0-based position of REF."""

    @property
    def start(self) -> int: ...
    @property
    def ref(self) -> bytes: ...
    @property
    def alt(self) -> bytes: ...


Known: TypeAlias = Callable[[Interval], Sequence[KnownIndel]]


class Indel(NamedTuple):
    """Either deletes bases from `start` on, or inserts bases before it."""

    start: int
    deleted: int
    inserted: bytes


class Target(NamedTuple):
    reads: I64
    known: list[Indel]


def find_targets(
    starts: I64, ends: I64, indel_loci: I64, known: Known, low: int, high: int
) -> Iterator[Target]:
    """The targets that begin between two loci. The arrays are as the survey gives them.

    Indels that one read touches share a target, so no read is in two. A chain of them that grows to MAX_TARGET
    is dropped whole, which can be seen from nearby wherever the chain begins.
    """
    reads = np.flatnonzero(ends)
    if not len(reads):
        return
    starts, ends = starts[reads], ends[reads]
    furthest = np.maximum.accumulate(ends)
    listed = _known_near(starts, furthest, known)
    listed_loci = np.array([(start - 1, start + max(deleted, 1)) for start, deleted, _ in listed], np.int64)
    events = np.concatenate([indel_loci, listed_loci.reshape(-1, 2)])
    events = events[np.argsort(events[:, 0])]
    last_read = np.searchsorted(starts, events[:, 1]) - 1
    covered = (last_read >= 0) & (furthest[last_read] > events[:, 0])
    events, last_read = events[covered], last_read[covered]
    if not len(events):
        return
    reach = np.maximum.accumulate(np.maximum(events[:, 1], furthest[last_read]))
    firsts = np.flatnonzero(np.append(True, events[1:, 0] >= reach[:-1]))
    lefts, rights = events[firsts, 0], np.maximum.reduceat(events[:, 1], firsts)
    wanted = (low <= lefts) & (lefts < high) & (rights - lefts <= MAX_TARGET)
    for left, right in zip(lefts[wanted].tolist(), rights[wanted].tolist(), strict=True):
        near = slice(furthest.searchsorted(left, "right"), starts.searchsorted(right))
        overlapping = reads[near][ends[near] > left]
        if len(overlapping) < MAX_READS:
            yield Target(
                overlapping, listed[bisect_left(listed, (left + 1,)) : bisect_left(listed, (right,))]
            )


def _known_near(starts: I64, furthest: I64, known: Known) -> list[Indel]:
    """Sorted, and by locus. Long stretches without reads are not looked up."""
    found = set()
    for first, stop in equal_runs(starts >> _LOOKUP_BITS):
        contig, start = divmod(int(starts[first]), 1 << 32)
        end = int(furthest[stop - 1]) & POSITION_MASK
        for allele in known(Interval(contig, max(0, start - 2 * MAX_GROWTH), end + 1)):
            if indel := _as_indel(contig, allele):
                found.add(indel)
    return sorted(found)


def _as_indel(contig: int, allele: KnownIndel) -> Indel | None:
    """None unless the allele is one short insertion or deletion of plain bases."""
    ref, alt = allele.ref.upper(), allele.alt.upper()
    if len(ref) == len(alt) or max(len(ref), len(alt)) > MAX_GROWTH + 1 or alt.strip(b"ACGT"):
        return None
    shorter, longer = sorted((ref, alt), key=len)
    shared = len(commonprefix([ref, alt]))  # noqa: RUF071
    if not longer.endswith(shorter[shared:]) or allele.start + shared == 0:
        return None
    growth = len(alt) - len(ref)
    start = (contig << 32) + allele.start + shared
    return Indel(start, max(-growth, 0), alt[shared : shared + max(growth, 0)])

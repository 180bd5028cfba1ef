"""The reads that bcftools should be given, worked out base by base."""

from collections import defaultdict
from itertools import groupby, pairwise, takewhile

import pysam


def as_fragments(reads):
    """Sorted reads, changed in place: facing pairs become proper, and bases past a mate's first are clipped."""
    templates = defaultdict(list)
    for read in reads:
        if read.is_paired and not read.flag & 0xF0C and read.next_reference_id == read.reference_id:
            ahead = (read.next_reference_start - read.reference_start) * (-1 if read.is_reverse else 1)
            if read.is_reverse != read.mate_is_reverse and -read.query_length < ahead <= 10_000:
                read.is_proper_pair = True
            if read.is_proper_pair:
                templates[read.query_name].append(read)
    for mates in templates.values():
        if sorted(read.is_reverse for read in mates) == [False, True]:
            forward, reverse = sorted(mates, key=lambda read: read.is_reverse)
            if (
                forward.reference_start < reverse.reference_end
                and reverse.reference_start < forward.reference_end
            ):
                start = forward.reference_start - _clipped(forward.cigartuples)
                end = reverse.reference_end + _clipped(reverse.cigartuples[::-1])
                _clip(forward, end)
                _clip(reverse, start)
                forward.next_reference_start = reverse.reference_start
    return sorted(reads, key=lambda read: (read.reference_id, read.reference_start))


def _clipped(cigar):
    return sum(length for _, length in takewhile(lambda element: element[0] in (4, 5), cigar))


def _clip(read, limit):
    """From the read's start on, bases stay until the limit, or the base before a gap within 10 bases of it."""
    if not read.reference_start <= limit <= read.reference_end:
        return
    blocks, way = read.get_blocks(), max if read.is_reverse else min
    gaps = [(left[1] - 1, right[0] + 1) for left, right in pairwise(blocks)]
    limit = way([limit, *(way(gap) for gap in gaps if gap[0] < limit + 9 and gap[1] > limit - 9)])
    pairs = read.get_aligned_pairs()
    inside = [
        i for i, (base, at) in enumerate(pairs) if None not in (base, at) and (at >= limit) == read.is_reverse
    ]
    if inside:
        kept = pairs[inside[0] : inside[-1] + 1]
        middle = "".join("D" if base is None else "I" if at is None else "M" for base, at in kept)
        operations = "S" * kept[0][0] + middle + "S" * (read.query_length - 1 - kept[-1][0])
        read.reference_start = kept[0][1]
        read.cigarstring = "".join(f"{len(list(run))}{operation}" for operation, run in groupby(operations))


def save_as_fragments(source, target, count_orphans):
    with pysam.AlignmentFile(source) as given, pysam.AlignmentFile(target, "wbu", template=given) as saved:
        reads = [read for read in given if not read.is_unmapped]
        for read in reads:
            read.is_proper_pair |= count_orphans and read.is_paired
        for read in as_fragments(reads):
            saved.write(read)
    return target

"""The reads that bcftools should be given, worked out base by base."""

from collections import Counter, defaultdict
from functools import cache
from itertools import groupby

import pysam


def as_fragments(reads, fetch):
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
                bases = fetch(forward.reference_name)
                kept = _kept(forward, reverse, bases), _kept(reverse, forward, bases)
                for read, inside in zip((forward, reverse), kept, strict=True):
                    _clip(read, inside)
                forward.next_reference_start = reverse.reference_start
    return sorted(reads, key=lambda read: (read.reference_id, read.reference_start))


def _blocks(read, way):
    """Lists of (bases walked, position) without a gap, for a walk to the right (1) or left (-1)."""
    pairs = read.get_aligned_pairs(matches_only=True)[::way]
    pairs = [(base if way > 0 else read.query_length - 1 - base, at) for base, at in pairs]
    runs = groupby(enumerate(pairs), lambda item: (item[1][0] - item[0], item[1][1] - way * item[0]))
    return [[pair for _, pair in run] for _, run in runs]


def _kept(read, mate, bases):
    """The positions that stay of a read with adapter."""
    way = -1 if read.is_reverse else 1
    own, theirs = _blocks(read, way), _blocks(mate, way)
    in_mate = {at: (number, base) for number, block in enumerate(theirs) for base, at in block}
    shared = [
        (number, in_mate[at][0], base - in_mate[at][1])
        for number, block in enumerate(own)
        for base, at in block
        if at in in_mate
    ]
    if not shared:
        return ()
    [((_, _, shift), _)] = Counter(shared).most_common(1)
    operation, length = mate.cigartuples[::way][-1]
    fragment = shift + mate.query_length + length * (operation == pysam.CHARD_CLIP)
    if read.query_length <= fragment:
        return ()
    last, mates_last, _ = [place for place in shared if place[2] == shift][-1]
    if mates_last < len(theirs) - 1:
        return {
            at for block in own[: last + 1] for base, at in block if base <= shift + theirs[mates_last][-1][0]
        }
    letters = read.query_sequence[::way]

    def mismatches(pairs):
        return sum(letters[base] != bases[at] for base, at in pairs if 0 <= at < len(bases))

    for block in own[last + 1 :]:
        anchor, place = own[last][-1]
        gapped = [(base, at) for base, at in block if base < fragment]
        plain = [
            (base, place + way * (base - anchor))
            for base in range(anchor + 1, min(block[-1][0] + 1, fragment))
        ]
        if not gapped or mismatches(plain) - mismatches(gapped) < 2:
            break
        last += 1
    return {at for block in own[: last + 1] for base, at in block if base < fragment}


def _clip(read, positions):
    pairs = read.get_aligned_pairs()
    inside = [i for i, (_, at) in enumerate(pairs) if at in positions]
    if inside:
        kept = pairs[inside[0] : inside[-1] + 1]
        middle = "".join("D" if base is None else "I" if at is None else "M" for base, at in kept)
        operations = "S" * kept[0][0] + middle + "S" * (read.query_length - 1 - kept[-1][0])
        read.reference_start = kept[0][1]
        read.cigarstring = "".join(f"{len(list(run))}{operation}" for operation, run in groupby(operations))


def save_as_fragments(source, fasta, target, count_orphans):
    with pysam.AlignmentFile(source) as given, pysam.AlignmentFile(target, "wbu", template=given) as saved:
        reads = [read for read in given if not read.is_unmapped]
        for read in reads:
            read.is_proper_pair |= count_orphans and read.is_paired
        with pysam.FastaFile(str(fasta)) as reference:
            for read in as_fragments(reads, cache(lambda name: reference.fetch(name).upper())):
                saved.write(read)
    return target

"""A sample crowded with variants, random targets among them, and the rule for those done by brute force."""

import random
from itertools import groupby
from os.path import commonprefix

from mpiseq.formats.contigs import Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.base import call_by_ploidy
from tests.helpers.calling import other, random_bases, region, rows, single_reads, tiles, write_reference


def reached(genome, start, ref, alts):
    """POS, and every base that some edit which gives one of these haplotypes replaces, deletes or inserts beside."""
    places = {start}
    for alt in filter(str.isalpha, alts):
        haplotype, gain = genome[:start] + alt + genome[start + len(ref) :], len(alt) - len(ref)
        shorter, longer = sorted([genome, haplotype], key=len)
        nearby = range(max(0, start - 80), min(start + 80, len(shorter)) + 1)
        gaps = [at for at in nearby if gain and longer[:at] + longer[at + abs(gain) :] == shorter]
        for at in gaps:
            places.update([at - 1, at] if gain > 0 else range(at, at - gain))
        if not gaps and alt != ref:
            head, tail = (len(commonprefix([ref[::way], alt[::way]])) for way in (1, -1))  # noqa: RUF071
            places.update([start + head, start + len(ref) - 1 - tail])
    return range(max(0, min(places)), min(max(places) + 1, len(genome)))


def crowded_sample(folder, seed):
    """The genome, its reference, and reads of two haplotypes. Indels are aligned at the right ends of repeats."""
    rng = random.Random(seed)
    genome, haplotypes = "", ([], [])
    for number in range(40):
        unit = random_bases(rng.random(), rng.randint(1, 3))
        piece = random_bases(rng.random(), 50) + unit * rng.randint(1, 5)
        first, end = len(genome), len(genome) + len(piece)
        genome += piece
        same = [(at, genome[at]) for at in range(first, end)]
        snp = [(at, other(base) if at == end - 12 else base) for at, base in same]
        kinds = [same, snp, same[: -len(unit)], same + [(None, base) for base in unit], same[:-20]]
        chosen = rng.choice([(0, 1), (1, 1), (0, 2), (2, 2), (0, 3), (3, 3), (0, 4), (4, 4), (1, 4), (2, 3)])
        for haplotype, kind in zip(haplotypes, chosen, strict=True):
            haplotype += kinds[kind * (1 < number < 38)]
    reference = write_reference(folder, {"c": genome})
    reads = [bases[at : at + 100] for bases in haplotypes for at in range(0, len(bases) - 100, 13)]
    kinds = [
        (2, "c", read[0][0], _cigar(read), "".join(base for _, base in read))
        for read in reads
        if read[0][0] is not None and read[-1][0] is not None
    ]
    return genome, reference, single_reads(reference, *sorted(kinds))


def _cigar(read):
    operations, expected = "", read[0][0]
    for at, _ in read:
        operations += "I" if at is None else "D" * (at - expected) + "M"
        expected = expected if at is None else at + 1
    return "".join(f"{len(list(run))}{operation}" for operation, run in groupby(operations))


def reach_of(genome, line):
    return reached(genome, int(line[1]) - 1, line[3], line[4].split(","))


def random_ploidies(seed, genome, lines, choices):
    """The ploidy of each base, or 0. It changes in and beside what the lines reach."""
    rng = random.Random(seed)
    reaches = [reach_of(genome, line) for line in lines]
    edges = {
        rng.choice([reach.start, reach.start + 1, reach.stop - 1, reach.stop, rng.choice(reach)])
        for reach in reaches
    }
    ploidies = [rng.choice(choices)]
    for at in range(1, len(genome)):
        ploidies.append(rng.choice(choices) if at in edges else ploidies[-1])
    return ploidies


def call_by_base(caller, reference, records, ploidies, region_size):
    called = {
        ploidy: Intervals(Interval(0, at, at + 1) for at, own in enumerate(ploidies) if own == ploidy)
        for ploidy in set(ploidies) - {0}
    }
    tasks = (region(records, [tile], padding=caller.padding) for tile in tiles(reference, region_size))
    return rows(*(call_by_ploidy(caller, task, called) for task in tasks))


def by_the_rule(genome, lines_by_ploidy, ploidies):
    """Of the lines of whole runs, those whose ploidy is the highest that they reach."""
    kept = [
        line
        for ploidy, lines in sorted(lines_by_ploidy.items())
        for line in lines
        if max(ploidies[at] for at in reach_of(genome, line)) == ploidy
    ]
    return sorted(kept, key=lambda line: int(line[1]))

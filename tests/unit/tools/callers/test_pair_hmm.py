"""The vectorised pair-HMM against the recurrence written the plain way, with the model as the manual states it."""

import math
import random
import re

import pytest

from mpiseq.tools.callers.haplotype import _native

PATHS = sorted({False, _native.HAS_AVX2})
MAX_COST = 16000


def mismatch_cost(quality):
    error = 10 ** (-min(quality, 40) / 10)
    return round(100 * math.log10((1 - error) / (error / 3))) if quality >= 7 else 0


def gap_model(haplotype):
    """For each base: the costs of opening and extending a gap, and the bases that may be inserted for that."""
    places = [(450, 60, "ACGT")] * len(haplotype)
    for period in range(1, 7):
        repeating = "".join(
            "=" if a == b else " " for a, b in zip(haplotype, haplotype[period:], strict=False)
        )
        for run in re.finditer("=+", repeating):
            start, length = run.start(), len(run[0]) + period
            unit = haplotype[start : start + period]
            if length < max(4, 2 * period + 1) or (unit + unit).index(unit, 1) < period:
                continue
            slip = max(90, 450 - 33 * (length - 3)) if period == 1 else max(140, 420 - 30 * length // period)
            extension = 80 // period
            for at in range(start, start + length):
                if slip - extension * (period - 1) < places[at][0]:
                    places[at] = slip - extension * (period - 1), extension, unit
    return places


def plain_cost(haplotype, first_row, bases, qualities, reach):
    """Whole matrices. Cell (i, j) has used `i` bases of the read and `j` of the haplotype."""
    places, columns = gap_model(haplotype), range(len(haplotype))

    def in_band(i, j):
        return 0 <= j - i - first_row <= 2 * reach

    best = [0 if in_band(0, j) else math.inf for j in columns]
    inserting = [math.inf] * len(best)
    for i, (base, quality) in enumerate(zip(bases, qualities, strict=True), 1):
        penalty = 0 if base == "N" else mismatch_cost(quality)
        above, inserting_above = best, inserting
        best, inserting, deleting = ([math.inf] * len(above) for _ in range(3))
        for j in (j for j in columns if in_band(i, j)):
            matching = above[j - 1] + penalty * (base != haplotype[j - 1])
            opening, extension, unit = places[j]
            inserting[j] = min(above[j] + opening, inserting_above[j] + extension) + penalty * (
                base not in unit
            )
            opening, extension, _ = places[j - 1]
            deleting[j] = min(best[j - 1] + opening, deleting[j - 1] + extension)
            best[j] = min(matching, inserting[j], deleting[j])
    return min(*best, MAX_COST)


def random_haplotype(rng, length):
    pieces = (
        "".join(rng.choices("ACGT", k=rng.randint(1, 7))) * rng.choice([1, 1, 1, 3, 6, 12])
        for _ in range(length)
    )
    return "".join(pieces)[:length]


def random_read(rng, haplotype, reach):
    rows = len(haplotype) - 2 * reach - 1
    row = rng.randrange(rows)
    bases = list(haplotype[row + rng.randint(0, 2 * reach) :])
    for _ in range(rng.choice([0, 1, 2, 8])):
        at = rng.randrange(len(bases))
        bases[at : at + rng.choice([0, 1, 1, 2, 7])] = rng.choices("ACGTN", k=rng.choice([0, 1, 1, 2, 7]))
        bases = bases or ["A"]
    bases = "".join(bases[: rng.randint(1, rows - row)])
    return row, bases, bytes(rng.choices([2, 7, 12, 25, 37, 41, 93], k=len(bases)))


def scored(haplotype, reads, reach, uses_avx2):
    reads = [(row, bases.encode(), qualities) for row, bases, qualities in reads]
    return _native.score_reads(haplotype.encode(), reads, reach, uses_avx2)


@pytest.mark.parametrize("seed", range(40))
def test_both_paths_give_the_plain_costs(seed):
    rng = random.Random(seed)
    reach = rng.choice([0, 1, 4, 12])
    haplotype = random_haplotype(rng, 2 * reach + rng.randint(2, 70))
    reads = [random_read(rng, haplotype, reach) for _ in range(rng.choice([1, 15, 16, 17, 40]))]
    expected = [plain_cost(haplotype, *read, reach) for read in reads]
    for uses_avx2 in PATHS:
        assert scored(haplotype, reads, reach, uses_avx2) == expected


@pytest.mark.parametrize("uses_avx2", PATHS)
def test_a_hopeless_read_reaches_the_ceiling_and_does_not_overflow(uses_avx2):
    reads = [(0, "C" * 900, b"\x28" * 900), (0, "A" * 900, b"\x28" * 900)]
    assert scored("A" * 1209, reads, 154, uses_avx2) == [MAX_COST, 0]


def test_a_slip_costs_less_in_a_longer_repeat():
    left, right = "GCTAGTCCGATG", "CGTACGGTCTAG"
    costs = []
    for copies in (2, 6, 10, 20):
        read = (left + "A" * (copies - 1) + right)[2:-3]
        costs += scored(left + "A" * copies + right, [(0, read, b"\x28" * len(read))], 2, False)
    assert costs == [450, 351, 219, 90]


@pytest.mark.parametrize("read", [(-1, b"A", b"I"), (5, b"AAAA", b"IIII"), (0, b"", b""), (0, b"AA", b"I")])
def test_a_read_that_does_not_fit_is_refused(read):
    with pytest.raises(ValueError, match="a read is"):
        _native.score_reads(b"ACGTACGTAC", [read], 1, False)

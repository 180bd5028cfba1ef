"""How the haplotype caller tells variants from artefacts, and what it learns of a library."""

import random
from dataclasses import replace

import numpy as np
import pytest

from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers.haplotype.library import ErrorCounter
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import random_bases, region, rows, single_reads, tiles, whole, write_reference
from tests.helpers.haplotypes import (
    BASES,
    call,
    fields,
    pairs,
    passing,
    sorted_records,
    spanning,
    start,
    with_snp,
)

plain, deep = fixtures.plain, fixtures.deep
CHANGED = with_snp(BASES, 200)


def reads(name, count, bases, flags=(0, 16), at=150, quality="I"):
    return [
        f"{name}{n} {flags[n % len(flags)]} c {at + 1} 60 100M * 0 0 {bases[at : at + 100]} {quality * 100}"
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("references", "alternates", "verdict"),
    [
        (reads("r", 30, BASES), reads("a", 10, CHANGED, quality=":"), "PASS"),
        (reads("r", 30, BASES), reads("a", 10, CHANGED, flags=[16], quality=":"), "StrandBias"),
        (reads("r", 30, BASES), reads("a", 10, CHANGED, at=105, quality=":"), "ReadEnds"),
        (reads("r", 30, BASES), reads("a", 10, CHANGED, flags=[73, 89], quality=":"), "StrayReads"),
        (reads("r", 85, BASES), reads("a", 15, CHANGED), "Imbalance"),
        # Amplicons: one strand, the same place in every read, and uneven shares.
        (reads("r", 90, BASES, [0], 105), reads("a", 90, CHANGED, [0], 105), "PASS"),
        (reads("r", 45, BASES, [0]), reads("a", 135, CHANGED, [0]), "PASS"),
        (reads("r", 125, BASES, [0]), reads("a", 55, CHANGED, [0]), "PASS"),
        (reads("r", 150, BASES), reads("a", 50, CHANGED), "PASS"),
        # An allele that makes its own reads pair badly.
        (reads("r", 40, BASES), reads("a", 40, CHANGED, flags=[73, 89]), "PASS"),
    ],
)
def test_the_filter_names_the_likeliest_artefact(plain, references, alternates, verdict):
    [line] = call(plain, sorted_records(plain, *references, *alternates))
    assert line[6].removeprefix("LowQD;") == verdict
    assert (int(fields(line)["AQ"]) >= 3) == (verdict == "PASS")


def test_an_indel_that_both_mates_of_an_amplicon_cover_has_no_strand_bias(plain):
    deleted = BASES[:200] + BASES[201:]
    lines = pairs("r", 50, (120, "150M", BASES[120:270]), (150, "150M", BASES[150:300]))
    lines += pairs("d", 50, (120, "80M1D70M", deleted[120:270]), (149, "51M1D99M", deleted[149:299]))
    [line] = call(plain, sorted_records(plain, *lines))
    assert (line[6], fields(line)["AD"], fields(line)["FS"]) == ("PASS", "50,50", "0.000")


def test_a_long_deletion_passes_though_only_one_mate_of_its_fragments_aligns(plain):
    deleted = BASES[:200] + BASES[260:]
    lines = pairs("r", 60, (120, "150M", BASES[120:270]), (190, "150M", BASES[190:340]))
    lines += [f"d{n} 73 c 121 60 80M60D70M * 0 0 {deleted[120:270]} {'I' * 150}" for n in range(28)]
    assert [(line[6], fields(line)["AD"]) for line in call(plain, sorted_records(plain, *lines))] == [
        ("PASS", "60,28")
    ]


def test_foreign_bases_that_happen_to_show_the_reference_leave_a_homozygote(plain):
    def chimera(seed):
        clip = random_bases(seed, 40)
        return 1, "c", 130, "60M40S", BASES[130:190] + clip[:8] + BASES[198:203] + clip[13:]

    assert passing(call(plain, single_reads(plain, *map(chimera, range(4)), spanning(20, CHANGED)))) == [
        (201, "1/1")
    ]


def test_a_second_allele_that_is_an_artefact_leaves_a_homozygote(plain):
    third = next(base for base in "ACGT" if base not in (BASES[200], CHANGED[200]))
    [line] = call(
        plain, single_reads(plain, spanning(88, CHANGED), spanning(12, with_snp(BASES, 200, third)))
    )
    assert (line[4], line[6], fields(line)["GT"]) == (CHANGED[200], "PASS", "1/1")
    assert fields(line)["PL"].endswith(",0")


def counts_of(reference, records, places=None, batch=10**6):
    counter = ErrorCounter(reference, places or whole(reference))
    for first in range(0, len(records), batch):
        counter.add(records.slice(first, first + batch))
    return counter.counts()


@pytest.mark.parametrize(("slipped", "is_called"), [(0, True), (3, False)])
def test_slips_count_for_less_in_a_library_that_slips_elsewhere(tmp_path, slipped, is_called):
    bases = "".join(random_bases(n, 92) + "CAAAAAAC" for n in range(61))
    reference, kinds = write_reference(tmp_path, {"c": bases}), []
    for at in range(50, 6000, 100):
        count = 8 if at == 50 else slipped
        kinds += [((30 - count) // 2, "c", n, "120M", bases[n : n + 120]) for n in (at - 32, at - 16)]
        kinds += [(count, "c", at + 16, "27M1D63M", bases[at + 16 : at + 43] + bases[at + 44 : at + 107])]
    records, caller = single_reads(reference, *kinds), start(reference)
    task = region(records, whole(reference), padding=caller.padding)
    lines = rows(caller.call(replace(task, error_counts=counts_of(reference, records).tolist())))
    assert passing(lines) == [(93, "0/1")] * is_called


def test_good_bases_count_for_less_in_a_library_where_they_err(tmp_path):
    rng, bases = random.Random(1), random_bases(4, 3000)
    reference, changed = write_reference(tmp_path, {"c": bases}), with_snp(bases, 1500)

    def quality(errors):
        kinds = []
        for at in range(0, 2900, 4):
            read = changed[at : at + 100]
            for place in rng.sample(range(100), errors):
                read = with_snp(read, place) if at + place != 1500 else read
            kinds.append((1, "c", at, "100M", read))
        records, caller = single_reads(reference, *kinds), start(reference)
        task = region(records, whole(reference), error_counts=counts_of(reference, records).tolist())
        [line] = (line for line in rows(caller.call(task)) if line[6] == "PASS")
        return int(fields(line)["PL"].split(",")[0]) / int(fields(line)["DP"])

    assert quality(0) == pytest.approx(10 * np.log10(3e4), abs=0.5)
    assert quality(1) == pytest.approx(10 * np.log10(3e2), abs=0.5)


def test_many_minor_variants_are_not_learnt_as_errors(tmp_path):
    rng, bases, places = random.Random(1), random_bases(5, 700), range(210, 500, 20)
    reference, kinds = write_reference(tmp_path, {"c": bases}), []
    for at in sorted(rng.choices(range(100, 500), k=4000)):
        carried = rng.choice(places) if rng.random() < 0.4 else 0
        kinds.append((1, "c", at, "100M", with_snp(bases, carried)[at : at + 100]))
    records, caller = single_reads(reference, *kinds), start(reference, min_fraction=0.01)
    task = region(records, whole(reference), 1, error_counts=counts_of(reference, records).tolist())
    assert passing(rows(caller.call(task))) == [(at + 1, "0") for at in places]


def test_counts_are_the_same_however_the_work_is_cut(deep):
    reference, records = deep
    place, pieces = Interval(0, 105_000, 126_000), tiles(reference, 7000)[15:18]
    expected = counts_of(reference, records, [place])
    assert expected[0] > 500_000
    assert np.array_equal(sum(counts_of(reference, records, [piece], 333) for piece in pieces), expected)

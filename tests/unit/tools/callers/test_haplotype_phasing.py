"""Phase from reads and mates."""

import random
from itertools import groupby

import pytest

from mpiseq.tools.callers.haplotype import phasing
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import random_bases, single_reads, tiles, write_reference
from tests.helpers.haplotypes import (
    BASES,
    call,
    call_in_pieces,
    fields,
    pairs,
    sorted_records,
    spanning,
    start,
    with_snp,
)

plain = fixtures.plain


def phases(lines):
    return [(fields(line)["GT"], fields(line).get("PS")) for line in lines]


def changed(bases, *places):
    for at in places:
        bases = with_snp(bases, at)
    return bases


@pytest.mark.parametrize("is_cis", [True, False])
def test_reads_phase_two_snps_and_leave_a_homozygote_alone(plain, is_cis):
    haplotypes = [(200,), (170, 200, 230)] if is_cis else [(170, 200), (200, 230)]
    reads = single_reads(plain, *(spanning(10, changed(BASES, *places)) for places in haplotypes))
    assert phases(call(plain, reads)) == [("0|1", "171"), ("1/1", None), ("0|1" if is_cis else "1|0", "171")]
    assert phases(call(plain, reads, phase=False)) == [("0/1", None), ("1/1", None), ("0/1", None)]


@pytest.mark.parametrize(
    ("group", "expected"), [("a", [("0|1", "51"), ("1|0", "51")]), ("b", [("0/1", None)] * 2)]
)
def test_mates_phase_snps_but_namesakes_in_another_lane_do_not(plain, group, expected):
    lines = [
        f"{line} RG:Z:{'a' if line.split()[1] == '99' else group}"
        for at in (50, 350)
        for bases in [with_snp(BASES, at)]
        for line in pairs(f"p{at}.", 8, (0, "100M", bases[:100]), (300, "100M", bases[300:]))
    ]
    assert phases(call(plain, sorted_records(plain, *lines))) == expected


def test_sites_whose_reads_disagree_stay_unphased(plain):
    kinds = [(8, ()), (8, (170, 230)), (5, (170,)), (5, (230,))]
    reads = single_reads(plain, *(spanning(count, changed(BASES, *places)) for count, places in kinds))
    assert phases(call(plain, reads)) == [("0/1", None)] * 2


@pytest.mark.parametrize("gvcf", [False, True])
def test_an_unbroken_chain_has_the_planted_phase_at_any_region_size(tmp_path, gvcf):
    rng, bases = random.Random(2), random_bases(3, 18_000)
    places = [at + rng.randrange(30) for at in range(200, 17_800, 50)]
    side_of = {at: rng.randrange(2) for at in places}
    haplotypes = [changed(bases, *(at for at in places if side_of[at] == side)) for side in (0, 1)]
    reference = write_reference(tmp_path, {"c": bases})
    kinds = [(2, "c", at, "150M", haplotypes[at // 15 % 2][at : at + 150]) for at in range(0, 17_850, 15)]
    reads = single_reads(reference, *kinds)
    lines = call(reference, reads, gvcf=gvcf)
    sites = [line for line in lines if line[6] == "PASS"]
    assert [int(line[1]) - 1 for line in sites] == places
    sets = {name: list(members) for name, members in groupby(sites, lambda line: fields(line)["PS"])}
    assert len(sets) == 5
    for name, members in sets.items():
        assert members[0][1] == name
        assert int(members[-1][1]) - int(name) < phasing.REACH
        assert len({int(fields(line)["GT"][0]) ^ side_of[int(line[1]) - 1] for line in members}) == 1
    for size in 2048, 4300:
        assert call_in_pieces(start(reference, gvcf=gvcf), reads, tiles(reference, size)) == lines

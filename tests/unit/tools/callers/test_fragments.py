"""What the built-in callers make of odd pairs, of adapters, and of thin evidence."""

import random

import pysam
import pytest

from mpiseq.tools.callers.bcftools.fragments import without_adapters
from tests.helpers import bcftools_calling as fixtures
from tests.helpers import haplotypes
from tests.helpers.calling import (
    header_of,
    other,
    random_bases,
    region,
    rows,
    single_reads,
    whole,
    write_reference,
)
from tests.helpers.fragments import as_fragments
from tests.helpers.haplotypes import BASES
from tests.helpers.support import pack, sam

scratch, start_caller, plain = fixtures.scratch, fixtures.start_caller, haplotypes.plain
both_callers = pytest.mark.parametrize("name", ["bcftools", "haplotype"])


def changed(bases, *places):
    return "".join(other(base) if at in places else base for at, base in enumerate(bases))


def pairs(haplotype, forward, reverse, flags=(97, 145), size=0):
    """Ten, whose reads cover these ranges."""
    return [
        f"p{forward.start}.{n} {flag} c {own.start + 1} 60 {len(own)}M = {mate.start + 1} {sign * size} "
        f"{haplotype[own.start : own.stop]} {'I' * len(own)}"
        for flag, own, mate, sign in zip(flags, (forward, reverse), (reverse, forward), (1, -1), strict=True)
        for n in range(10)
    ]


def call(caller, reference, lines):
    records = sam(header_of(reference), *sorted(lines, key=lambda line: int(line.split()[3])))
    return samples(caller, reference, records)


def samples(caller, reference, records, ploidy=2):
    """By POS."""
    lines = rows(caller.call(region(records, whole(reference), ploidy)))
    return {int(line[1]): dict(zip(line[8].split(":"), line[9].split(":"), strict=True)) for line in lines}


@both_callers
def test_facing_mates_count_as_one_fragment_without_the_proper_flag(name, tmp_path, start_caller):
    bases = random_bases(0, 20_000)
    reference, haplotype = write_reference(tmp_path, {"c": bases}), changed(bases, 160, 1050, 9050)
    lines = pairs(haplotype, range(100, 200), range(120, 220)) + pairs(
        haplotype, range(1000, 1100), range(9000, 9100)
    )
    found = call(start_caller(reference, name=name), reference, lines)
    assert {at: sample["AD"] for at, sample in found.items()} == dict.fromkeys([161, 1051, 9051], "0,10")


def test_bcftools_takes_other_improper_pairs_only_when_asked(tmp_path, start_caller):
    bases = random_bases(0, 20_000)
    reference, haplotype = write_reference(tmp_path, {"c": bases}), changed(bases, 150, 1050, 2350, 3050)
    lines = [
        *pairs(haplotype, range(100, 200), range(19_000, 19_100)),
        *pairs(haplotype, range(1000, 1100), range(1200, 1300), flags=(65, 129)),
        *pairs(haplotype, range(2300, 2400), range(2000, 2100)),
        *pairs(haplotype, range(3000, 3100), range(3000, 3100), flags=(105, 149)),
    ]
    assert not call(start_caller(reference), reference, lines)
    assert list(call(start_caller(reference, arguments=("-A",)), reference, lines)) == [151, 1051, 2351, 3051]


@both_callers
@pytest.mark.parametrize(("flags", "size"), [((99, 147), 96), ((97, 145), -104), ((161, 81), 0)])
def test_adapter_is_not_called_but_the_fragments_last_bases_are(name, flags, size, plain, start_caller):
    """TLEN is as BWA gives it, from end to end of the reads, or unknown."""
    haplotype = changed(BASES, 147, 149, 150, 245, 246, 248)
    lines = pairs(haplotype, range(150, 250), range(146, 246), flags, size)
    found = call(start_caller(plain, name=name), plain, lines)
    assert {at: sample["AD"] for at, sample in found.items()} == {151: "0,10", 246: "0,10"}


@both_callers
@pytest.mark.parametrize(("forward", "reverse"), [("92M5I3M", "5S95M"), ("95M5S", "3M5I92M")])
def test_adapter_that_is_fitted_in_with_a_gap_is_not_called(name, forward, reverse, plain, start_caller):
    mates = (
        f"97 c 151 60 {forward} = 151 0 {BASES[150:245]}AGATC",
        f"145 c 151 60 {reverse} = 151 0 GATCT{BASES[150:245]}",
    )
    lines = [f"p{n} {mate} {'I' * 100}" for n in range(20) for mate in mates]
    assert not call(start_caller(plain, name=name), plain, lines)


@both_callers
@pytest.mark.parametrize("adapter", ["", "AG"])
@pytest.mark.parametrize("mates_cigar", ["90M3D8M", "90M8S"])
def test_a_real_gap_near_the_fragments_end_stays(name, adapter, mates_cigar, plain, start_caller):
    fragment = BASES[150:240] + BASES[243:251]
    mates = (
        f"99 c 151 60 90M3D{8 + len(adapter)}M = 151 0 {fragment}{adapter} {'I' * (98 + len(adapter))}",
        f"147 c 151 60 {mates_cigar} = 151 0 {fragment} {'I' * 98}",
    )
    lines = [f"p{n} {mate}" for n in range(20) for mate in mates]
    [position] = call(start_caller(plain, name=name), plain, lines)
    assert position in range(236, 241)


def random_read(rng, header, name, is_reverse):
    read = pysam.AlignedSegment(header)
    read.query_name, read.flag, read.reference_id, read.next_reference_id = (
        name,
        147 if is_reverse else 99,
        0,
        0,
    )
    gaps = [element for _ in range(rng.randrange(3)) for element in (rng.choice("ID"), "M")]
    operations = [*rng.choice(["", "", "S", "HS"]), "M", *gaps, *rng.choice(["", "", "S", "SH"])]
    read.cigarstring = "".join(f"{rng.randint(1, 20)}{operation}" for operation in operations)
    read.reference_start = rng.randrange(120, 140)
    read.query_sequence = random_bases(rng.random(), read.infer_query_length())
    read.query_qualities = rng.choices(range(40), k=read.query_length)
    return read


def test_clipping_agrees_with_doing_it_base_by_base(plain):
    rng, header, reads = random.Random(0), header_of(plain), []
    for number in range(1500):
        forward, reverse = (
            random_read(rng, header, f"r{number}", is_reverse) for is_reverse in (False, True)
        )
        forward.next_reference_start, reverse.next_reference_start = (
            reverse.reference_start,
            forward.reference_start,
        )
        reads += forward, reverse
    reads.sort(key=lambda read: read.reference_start)
    given = pack(header, reads)
    clipped = without_adapters(given, BASES[50:].encode(), 50)
    expected = pack(header, as_fragments(reads, lambda _: BASES))
    assert (clipped.spans().starts != given.spans().starts).any()
    assert without_bins(clipped) == without_bins(expected)


def without_bins(records):
    """Only an index needs that field."""
    packed = (records.slice(i, i + 1).data.tobytes() for i in range(len(records)))
    return [record[:14] + record[16:] for record in packed]


@pytest.mark.parametrize(
    ("counts", "ploidy", "genotype", "rival"),
    [
        ((0, 2, 0), 2, "1/1", 1),
        ((0, 30, 0), 2, "1/1", 1),
        ((0, 3, 2), 2, "1/2", 2),
        ((1, 3, 0), 1, "1", 0),
        ((2, 2, 0), 2, "0/1", 0),
    ],
)
def test_gq_is_how_far_the_next_genotypes_pl_lies_behind(
    counts, ploidy, genotype, rival, plain, start_caller
):
    alleles = [BASES[200], *sorted(set("ACGT") - {BASES[200]})]
    kinds = [
        (n, "c", 150, "100M", BASES[150:200] + base + BASES[201:250])
        for n, base in zip(counts, alleles, strict=False)
    ]
    records = single_reads(plain, *kinds)
    [sample] = samples(start_caller(plain), plain, records, ploidy).values()
    likelihoods = list(map(int, sample["PL"].split(",")))
    lead = likelihoods[rival] - min(likelihoods)
    assert sample["GT"] == genotype
    assert lead < 120
    assert int(sample["GQ"]) == pytest.approx(lead, abs=3 * (genotype == "0/1"))


def test_the_haplotype_caller_is_unsure_of_a_thin_homozygote(plain, start_caller):
    records = single_reads(plain, (2, "c", 150, "100M", changed(BASES, 200)[150:250]))
    assert int(samples(start_caller(plain, name="haplotype"), plain, records)[201]["GQ"]) < 10


def test_the_faults_of_bcftools_are_as_the_manual_says(plain, start_caller):
    caller, shortened = start_caller(plain), BASES[150:200] + BASES[210:260]
    records = single_reads(
        plain, (10, "c", 150, "50M10D50M", shortened), (10, "c", 150, "100M", changed(BASES, 204)[150:250])
    )
    assert [sample["GT"] for sample in samples(caller, plain, records).values()] == ["0/1", "1/1"]
    mates = [
        f"p{n} {flag} c 151 60 50M10D50M = 151 0 {shortened} {'I' * 100}"
        for n in range(10)
        for flag in (99, 147)
    ]
    for name, depths in ("bcftools", "0,20"), ("haplotype", "0,10"):
        assert [sample["AD"] for sample in call(start_caller(plain, name=name), plain, mates).values()] == [
            depths
        ]

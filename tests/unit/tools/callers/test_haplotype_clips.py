"""What the haplotype caller makes of the ends of reads, and of spliced ones."""

import random

import pytest

from mpiseq.formats.bam.records import Records
from mpiseq.tools.callers.haplotype.exons import by_exon
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import header_of, random_bases, single_reads, tiles, write_reference
from tests.helpers.haplotypes import (
    BASES,
    call,
    call_in_pieces,
    fields,
    pairs,
    passing,
    reverse_complement,
    sorted_records,
    spanning,
    start,
    with_snp,
)
from tests.helpers.support import sam

plain = fixtures.plain
LONG = random_bases(7, 3000)


@pytest.fixture
def long(tmp_path):
    return write_reference(tmp_path, {"c": LONG})


@pytest.mark.parametrize("primer", [(190, 212, "22S78M"), (110, 110, "80M22S")])
def test_a_primer_that_was_clipped_does_not_hide_a_snp(plain, primer):
    first, at, cigar = primer
    trimmed = 60, "c", at, cigar, BASES[first : first + (100 if at > first else 102)]
    kinds = sorted([spanning(20, with_snp(BASES, 200)), trimmed], key=lambda kind: kind[2])
    [line] = call(plain, single_reads(plain, *kinds), ploidy=1)
    assert (line[1], line[6], fields(line)["AD"]) == ("201", "PASS", "0,20")


HAIRPIN = BASES[:190] + "GACTGACC" + "TATG" + "GGTCAGTC" + BASES[210:]
FOLDED = HAIRPIN[:190] + reverse_complement(HAIRPIN[190:210]) + HAIRPIN[210:]


@pytest.mark.parametrize("first", [110, 190], ids=["right", "left"])
def test_reads_that_fold_back_at_a_palindrome_make_no_call(tmp_path, first):
    reference = write_reference(tmp_path, {"c": HAIRPIN})
    kinds = [spanning(12, HAIRPIN), (12, "c", first, "100M", FOLDED[first : first + 100])]
    assert not call(reference, single_reads(reference, *sorted(kinds, key=lambda kind: kind[2])))


def test_an_inversion_that_reads_cross_is_called(tmp_path):
    reference = write_reference(tmp_path, {"c": HAIRPIN})
    lines = call(reference, single_reads(reference, spanning(12, HAIRPIN), spanning(12, FOLDED)))
    assert passing(lines) == [(199, "0|1"), (202, "0|1")]


@pytest.mark.parametrize("length", [20, 40])
def test_an_inversion_at_which_every_read_is_clipped_is_no_fold(long, length):
    inverted = LONG[:1000] + reverse_complement(LONG[1000 : 1000 + length]) + LONG[1000 + length :]
    kinds = [
        (2, "c", 1000 - n, f"{n}M{150 - n}S", inverted[1000 - n : 1150 - n]) for n in range(140, 70, -10)
    ]
    kinds += [
        (2, "c", 1000 + length, f"{150 - n}S{n}M", inverted[850 + length + n : 1000 + length + n])
        for n in range(80, 150, 10)
    ]
    lines = call(long, single_reads(long, *kinds))
    called = LONG
    for _, position, _, ref, alt, *_ in reversed(lines):
        called = called[: int(position) - 1] + alt + called[int(position) - 1 + len(ref) :]
    assert called == inverted
    assert {(line[6], fields(line)["GT"]) for line in lines} == {("PASS", "1/1")}


def test_a_few_aligned_bases_of_adapter_in_single_reads_make_no_snp(long):
    end = next(at for at in range(1000, 1100) if LONG[at] != "A" and LONG[at + 1] == "G")
    lines = [f"r{n} 0 c {end - 97} 60 100M * 0 0 {LONG[end - 98 : end]}AG {'I' * 100}" for n in range(20)]
    assert not call(long, sorted_records(long, *lines))


@pytest.mark.parametrize("is_reverse", [False, True])
@pytest.mark.parametrize(
    ("tail", "is_doubted"), [("AGATCGGAAGAGC", False), ("CTGTCTCTTATAC", False), ("", True)]
)
def test_adapter_without_a_mate_is_no_sign_of_a_variant(long, tail, is_doubted, is_reverse):
    clip = ("TTAGGC" + tail + random_bases(9, 40))[:40]
    cigar, bases = (
        ("40S60M", reverse_complement(clip) + LONG[1000:1060])
        if is_reverse
        else ("60M40S", LONG[940:1000] + clip)
    )
    lines = [
        f"r{n} {16 * is_reverse} c {1001 if is_reverse else 941} 60 {cigar} * 0 0 {bases} {'I' * 100}"
        for n in range(20)
    ]
    lines += [f"w{n} 0 c 951 60 100M * 0 0 {LONG[950:1050]} {'I' * 100}" for n in range(20)]
    assert (lowest_quality(call(long, sorted_records(long, *lines), gvcf=True), 990, 1010) == 0) == is_doubted


def lowest_quality(lines, first, last):
    blocks = [line for line in lines if line[4] == "<NON_REF>"]
    return min(int(fields(b)["GQ"]) for b in blocks if int(b[1]) <= last and int(fields(b)["END"]) >= first)


@pytest.mark.parametrize("cigar", ["70M30S", "70M400D30M", "50M200I50M"])
def test_a_gvcf_is_unsure_at_a_variant_too_long_to_call(long, cigar):
    inserted = LONG[950:1000] + random_bases(3, 200) + LONG[1000:1050]
    at, bases = (950, inserted) if "I" in cigar else (930, LONG[930:1000] + LONG[1400:1430])
    lines = call(
        long,
        single_reads(long, (40, "c", 900, "200M", LONG[900:1100]), (40, "c", at, cigar, bases)),
        gvcf=True,
    )
    assert not passing(lines)
    assert lowest_quality(lines, 1000, 1000) == 0
    assert lowest_quality(lines, 960, 980) == 99


def test_a_deletion_is_found_from_clips_on_one_side(long):
    deleted = LONG[1000:1045] + LONG[1155:1260]
    reads = single_reads(long, (40, "c", 1000, "150M", LONG[1000:1150]), (40, "c", 1155, "45S105M", deleted))
    [line] = call(long, reads)
    assert (len(line[3]) - len(line[4]), line[6], fields(line)["GT"]) == (110, "PASS", "0/1")


def test_mates_that_are_both_clipped_at_a_deletion_count_once(long):
    deleted = LONG[:1000] + LONG[1055:]
    lines = pairs("r", 30, (920, "150M", LONG[920:1070]), (990, "150M", LONG[990:1140]))
    lines += pairs("d", 30, (920, "80M30S", deleted[920:1030]), (1055, "30S80M", deleted[970:1080]))
    assert [fields(line)["AD"] for line in call(long, sorted_records(long, *lines))] == ["30,30"]


def test_each_exon_of_a_spliced_read_counts_and_its_intron_does_not(long):
    changed = with_snp(with_snp(with_snp(LONG, 130), 1520), 2810)
    bases = changed[100:151] + changed[1500:1547] + changed[2800:2840]
    reads = single_reads(long, (12, "c", 100, "51M1349N47M1253N40M", bases))
    lines = call(long, reads, gvcf=True)
    assert [(line[1], fields(line)["AD"]) for line in lines if line[6] == "PASS"] == [
        (position, "0,12,0") for position in ("131", "1521", "2811")
    ]
    assert {fields(line)["DP"] for line in lines if 151 < int(line[1]) <= 1500} == {"0"}
    assert call_in_pieces(start(long, gvcf=True), reads, tiles(long, 700)) == lines


@pytest.mark.parametrize("seed", range(4))
def test_exons_come_sorted_however_the_batches_are_cut(long, seed):
    rng, lines, expected = random.Random(seed), [], []
    for number, at in enumerate(sorted(rng.choices(range(500), k=60))):
        lengths = [rng.randint(1, 99) for _ in range(rng.choice([1, 3, 5]))]
        cigar = "".join(f"{length}{'MN'[index % 2]}" for index, length in enumerate(lengths))
        lines.append(f"r{number} 0 c {at + 1} 60 {cigar} * 0 0 {'A' * sum(lengths[::2])} *")
        expected += [(at + sum(lengths[:i]), at + sum(lengths[: i + 1])) for i in range(0, len(lengths), 2)]
    records = sam(header_of(long), *lines)
    for size in 1, 7, 60:
        exons = Records.concatenate(list(by_exon(records.slice(i, i + size) for i in range(0, 60, size))))
        _, starts, ends = Records.parse(exons.data.tobytes()).spans()
        assert list(zip(starts, ends, strict=True)) == sorted(expected, key=lambda exon: exon[0])

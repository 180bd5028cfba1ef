"""The haplotype caller on regions, without MPI. test_sanitizers.py runs this file again."""

import math
import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import pysam
import pytest

from benchmarks.scoring import score
from mpiseq.errors import UsageError
from mpiseq.formats.contigs import Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.simulation.variants import left_aligned
from mpiseq.tools.callers import CallerOptions, make_caller, windows
from mpiseq.tools.callers.base import CallStats, call_by_ploidy
from mpiseq.tools.callers.haplotype import _native
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import (
    genotypes,
    header_of,
    load,
    open_reference,
    other,
    random_bases,
    region,
    rows,
    single_reads,
    tiles,
    whole,
    write_reference,
)
from tests.helpers.haplotypes import BASES, call, call_in_pieces, fields, save, spanning, start, with_snp
from tests.helpers.support import pack, sam

plain, deep = fixtures.plain, fixtures.deep


@pytest.mark.parametrize(
    ("references", "alternates", "ploidy", "genotype"),
    [(10, 10, 2, "0/1"), (0, 10, 2, "1/1"), (1, 10, 1, "1"), (30, 1, 2, None), (10, 4, 1, None)],
)
def test_a_snp_gets_its_genotype(plain, references, alternates, ploidy, genotype):
    reads = single_reads(plain, spanning(references, BASES), spanning(alternates, with_snp(BASES, 200)))
    lines = call(plain, reads, ploidy)
    assert genotypes(lines) == [("c", "201", ".", BASES[200], other(BASES[200]), genotype)] * bool(genotype)
    assert [fields(line)["AD"] for line in lines] == [f"{references},{alternates}"] * bool(genotype)


def test_likelihoods_follow_from_the_base_qualities(plain):
    [line] = call(plain, single_reads(plain, spanning(3, BASES), spanning(2, with_snp(BASES, 200))))
    error, half = 10 * math.log10(3 * 0.9999e4), 10 * math.log10(2)
    expected = [2 * error - 5 * half, 0, 3 * error - 5 * half]
    assert list(map(int, fields(line)["PL"].split(","))) == pytest.approx(expected, abs=0.6)


def test_two_alternate_alleles_share_a_line(plain):
    first, second = sorted(set("ACGT") - {BASES[200]})[:2]
    reads = single_reads(plain, *(spanning(8, with_snp(BASES, 200, base)) for base in (first, second)))
    [line] = call(plain, reads)
    assert (line[4], line[6]) == (f"{first},{second}", "PASS")
    assert [fields(line)[key] for key in ("GT", "AD", "AC", "AF")] == ["1/2", "0,8,8", "1,1", "0.5,0.5"]


def test_a_snp_under_the_other_haplotypes_deletion_joins_its_line(plain):
    deleted = spanning(10, BASES[:200] + BASES[210:], "50M10D50M")
    [line] = call(plain, single_reads(plain, deleted, spanning(10, with_snp(BASES, 204))))
    at, ref = int(line[1]) - 1, line[3]
    haplotypes = {BASES[:at] + alt + BASES[at + len(ref) :] for alt in line[4].split(",")}
    assert haplotypes == {BASES[:200] + BASES[210:], with_snp(BASES, 204)}


@pytest.mark.parametrize(("copies", "is_called"), [(3, True), (20, False)])
def test_a_few_slipped_reads_count_for_less_in_a_long_homopolymer(tmp_path, copies, is_called):
    bases = BASES[:189] + "C" + "A" * copies + "C" + BASES[200:]
    reference = write_reference(tmp_path, {"c": bases})
    slipped = spanning(6, bases[:191] + bases[192:], "41M1D59M")
    lines = call(reference, single_reads(reference, spanning(24, bases), slipped))
    assert genotypes(lines) == [("c", "190", ".", "CA", "C", "0/1")] * is_called


def test_an_insertion_at_the_end_of_a_long_repeat_is_not_taken_for_a_snp(tmp_path):
    bases = BASES[:158] + "T" + "CA" * 22 + "GCTC" + BASES[207:]
    reference = write_reference(tmp_path, {"c": bases})
    inserted = bases[:202] + "AG" + bases[202:]
    kinds = [
        (14, "c", 120, "130M", bases[120:250]),
        (8, "c", 120, "82M2I48M", inserted[120:252]),
        (6, "c", 170, "100M", inserted[172:272]),  # Reads that begin in the repeat align with a mismatch.
    ]
    assert genotypes(call(reference, single_reads(reference, *kinds))) == [
        ("c", "202", ".", "C", "CAG", "0/1")
    ]


def test_overlapping_mates_count_once_and_adaptor_not_at_all(plain):
    read = with_snp(with_snp(BASES, 200), 247)[150:250]
    pairs = [
        f"p{n} {flag} c 151 60 {cigar} = 151 {size} {bases} {'I' * len(bases)}"
        for n in range(5)
        for flag, cigar, size, bases in [(99, "100M", 95, read), (147, "95M", -95, read[:95])]
    ]
    [line] = call(plain, sam(header_of(plain), *pairs))
    assert line[1] == "201"
    assert [fields(line)[key] for key in ("AD", "PL")] == ["0,5", "224,15,0"]
    block = next(line for line in call(plain, sam(header_of(plain), *pairs), gvcf=True) if line[1] == "151")
    assert fields(block)["DP"] == "5"


def overlapping_pairs(haplotype, first, second):
    """Five pairs, whose forward and reverse reads cover these ranges."""
    size = second.stop - first.start
    return [
        f"p{n} {flag} c {own.start + 1} 60 {len(own)}M = {mate.start + 1} {sign * size} "
        f"{haplotype[own.start : own.stop]} {'I' * len(own)}"
        for flag, own, mate, sign in [(99, first, second, 1), (147, second, first, -1)]
        for n in range(5)
    ]


@pytest.mark.parametrize(
    ("first", "second"), [(range(60, 210), range(190, 250)), (range(300), range(195, 290))]
)
def test_a_trimmed_read_and_its_long_mate_count_once(plain, first, second):
    [line] = call(plain, sam(header_of(plain), *overlapping_pairs(with_snp(BASES, 200), first, second)))
    assert fields(line)["AD"] == "0,5"


def test_mates_count_once_though_another_lane_uses_their_name(tmp_path):
    bases = random_bases(1, 20_000)
    reference = write_reference(tmp_path, {"c": bases})
    haplotype = with_snp(with_snp(bases, 200), 15_200)
    pairs = [
        overlapping_pairs(haplotype, range(at, at + 100), range(at + 20, at + 120)) for at in (150, 15_150)
    ]
    records = sam(header_of(reference), *pairs[0], *pairs[1])
    lines = call(reference, records)
    assert [fields(line)["AD"] for line in lines] == ["0,5", "0,5"]
    assert call_in_pieces(start(reference), records, tiles(reference, 5000)) == lines


@pytest.mark.parametrize(
    ("flag", "mapq", "cigar"),
    [
        (256, 60, "100M"),
        (512, 60, "100M"),
        (1024, 60, "100M"),
        (2048, 60, "100M"),
        (0, 3, "100M"),
        (0, 60, "29M71S"),
    ],
)
def test_unusable_reads_are_left_out(plain, flag, mapq, cigar):
    line = f"{flag} c 151 {mapq} {cigar} * 0 0 {with_snp(BASES, 165)[150:250]} {'I' * 100}"
    assert not call(plain, sam(header_of(plain), *(f"r{n} {line}" for n in range(20))))


def test_equals_signs_and_missing_qualities_are_understood(plain):
    line = f"0 c 151 60 50=1X49= * 0 0 {'=' * 50}{other(BASES[200])}{'=' * 49} *"
    lines = call(plain, sam(header_of(plain), *(f"r{n} {line}" for n in range(9))))
    assert genotypes(lines) == [("c", "201", ".", BASES[200], other(BASES[200]), "1/1")]


def rank_sum(alternates, references):
    values, pairs = alternates + references, len(alternates) * len(references)
    wins = sum((a > r) + (a == r) / 2 for a in alternates for r in references)
    ties = sum(values.count(value) ** 3 - values.count(value) for value in set(values))
    count = len(values)
    return (wins - pairs / 2) / math.sqrt(pairs / 12 * (count + 1 - ties / count / (count - 1)))


@pytest.mark.parametrize("seed", range(8))
def test_annotations_follow_their_definitions(plain, seed):
    rng = random.Random(seed)
    bias = rng.random()
    reads = sorted(
        (rng.randint(115, 185), is_alt, rng.random() < (bias if is_alt else 0.5), rng.choice([30, 45, 60]))
        for is_alt in [False, True] * rng.randint(8, 60)
    )
    haplotypes = BASES, with_snp(BASES, 200)
    lines = (
        f"r{n} {16 * reverse} c {at + 1} {mapq} 100M * 0 0 {haplotypes[is_alt][at : at + 100]} {'I' * 100}"
        for n, (at, is_alt, reverse, mapq) in enumerate(reads)
    )
    [line] = call(plain, sam(header_of(plain), *lines))

    a, b, c, d = (
        sum(read[1:3] == (is_alt, reverse) for read in reads) for is_alt in (0, 1) for reverse in (0, 1)
    )
    tables = [math.comb(a + b, k) * math.comb(c + d, a + c - k) for k in range(a + c + 1)]
    ratio = (a + 1) * (d + 1) / (b + 1) / (c + 1)
    evenness = [(min(pair) + 1) / (max(pair) + 1) for pair in ((a, b), (c, d))]
    by_allele = [[read for read in reads if read[1] == is_alt] for is_alt in (True, False)]
    expected = {
        "FS": -10 * math.log10(sum(n for n in tables if n <= tables[a]) / sum(tables)),
        "SOR": math.log((ratio + 1 / ratio) * evenness[0] / evenness[1]),
        "MQ": math.sqrt(sum(read[3] ** 2 for read in reads) / len(reads)),
        "MQRankSum": rank_sum(*([read[3] for read in group] for group in by_allele)),
        "ReadPosRankSum": rank_sum(*([min(200 - at, at - 101) for at, *_ in group] for group in by_allele)),
        "QD": float(line[5]) / len(reads),
    }
    assert {key: float(fields(line)[key]) for key in expected} == pytest.approx(expected, abs=0.006)


def test_a_snp_on_one_strand_alone_is_filtered_and_not_counted(plain):
    lines = (
        f"r{n} {16 * (n % 2)} c 151 60 100M * 0 0 {(with_snp(BASES, 200) if n % 2 else BASES)[150:250]} {'I' * 100}"
        for n in range(40)
    )
    calls = start(plain).call(region(sam(header_of(plain), *lines), whole(plain)))
    assert [line[6] for line in rows(calls)] == ["StrandBias"]
    assert calls.stats == CallStats()


def test_extreme_depth_is_thinned_the_same_way_each_time(plain):
    reads = single_reads(plain, spanning(3000, BASES), spanning(3000, with_snp(BASES, 200)))
    [line] = call(plain, reads)
    assert 150 < int(fields(line)["DP"]) < 250
    assert call(plain, reads) == [line]
    assert [fields(line)["AD"] for line in call(plain, reads, max_depth=0)] == ["3000,3000"]


@pytest.mark.parametrize("max_depth", [0, 10**9])
def test_depth_has_a_ceiling_that_keeps_likelihoods_within_32_bits(plain, max_depth):
    reads = single_reads(plain, spanning(60_000, with_snp(BASES, 200)))
    calls = start(plain, max_depth=max_depth).call(region(reads, whole(plain)))
    [site] = map(fields, rows(calls))
    assert site["GT"] == "1/1"
    assert 49_000 < int(site["DP"]) < 51_000
    assert int(site["DP"]) + calls.stats.capped_reads == 60_000


def test_wrong_options_are_refused(plain):
    with pytest.raises(UsageError, match="ploidy 17"):
        start(plain).check_ploidy(17)
    with pytest.raises(UsageError, match="bcftools has no --min-fraction"):
        make_caller(CallerOptions(min_fraction=0.01), plain, plain.fasta.parent)
    with pytest.raises(UsageError, match="takes no --caller-args"):
        start(plain, arguments=("-q", "3"))


def test_a_deletion_of_120_bases_is_found_from_clips_alone(tmp_path):
    bases = random_bases(5, 9000)
    reference, starts = write_reference(tmp_path, {"c": bases}), range(600, 8500, 1025)  # All over the grid.
    kinds = [
        kind
        for at in starts
        for joined in [bases[at - 100 : at] + bases[at + 120 : at + 220]]
        for kind in [(5, "c", at - 100, "100M50S", joined[:150]), (5, "c", at + 120, "50S100M", joined[50:])]
    ]
    assert genotypes(call(reference, single_reads(reference, *kinds))) == [
        ("c", str(at), ".", bases[at - 1] + piece, bases[at - 1], "1/1")
        for at, piece in (left_aligned(bases, at, bases[at : at + 120]) for at in starts)
    ]


@pytest.mark.parametrize(("gvcf", "max_depth"), [(False, 200), (False, 25), (True, 25)])
def test_real_lines_are_the_same_however_the_work_is_cut(deep, monkeypatch, gvcf, max_depth):
    reference, records = deep
    caller = start(reference, gvcf=gvcf, max_depth=max_depth)
    expected = call_in_pieces(caller, records, whole(reference))
    assert len(expected) > 200
    monkeypatch.setattr(windows, "MAX_READS", 700)
    assert call_in_pieces(caller, records, whole(reference)) == expected
    with ThreadPoolExecutor(3) as threads:
        pieces = threads.map(lambda core: call_in_pieces(caller, records, [core]), tiles(reference, 3001))
    assert [line for piece in pieces for line in piece] == expected


def test_the_portable_path_makes_the_same_calls(deep):
    reference, records = deep
    caller = start(reference)
    cores = [Interval(0, 100_000, 110_000)]  # Little, as the sanitizers make this path very slow.
    expected = call_in_pieces(caller, records, cores)
    assert len(expected) > 20
    caller.uses_avx2 = False
    assert call_in_pieces(caller, records, cores) == expected


@pytest.mark.parametrize(
    ("name", "most_errors"), [("na12878-wgs", 3), ("na12878-lanes", 85), ("na12878-small", 0)]
)
@pytest.mark.parametrize("bam", ["markdup.bam", "recal.bam"])
def test_real_reads_give_few_errors(data, tmp_path, name, most_errors, bam):
    folder = data / name
    reference = open_reference(folder / "ref.fa")
    calls = save(tmp_path / "calls.vcf", start(reference), call(reference, load(folder / "steps" / bam)))
    counts = score(reference.fasta, folder / "truth.vcf.gz", folder / "confident.bed", calls)
    assert sum(kind.errors for kind in counts) <= most_errors


def test_no_passing_genotype_is_far_behind_its_likelihoods(data):
    folder = data / "na12878-lanes"
    lines = call(open_reference(folder / "ref.fa"), load(folder / "steps/markdup.bam"))
    passing = [fields(line) for line in lines if line[6] == "PASS"]
    assert len(passing) > 300
    for site in passing:
        low, high = sorted(map(int, re.split("[/|]", site["GT"])))
        assert int(site["PL"].split(",")[high * (high + 1) // 2 + low]) <= 3


def covered(lines):
    return [
        (line[0], int(line[1]) - 1, int(fields(line).get("END", int(line[1]) + len(line[3]) - 1)))
        for line in lines
    ]


def test_a_gvcf_covers_each_base_once_and_holds_the_calls(deep):
    reference, records = deep
    lines = call(reference, records, gvcf=True)
    spans = covered(lines)
    assert (spans[0][1], spans[-1][2]) == (0, reference.contigs[0].length)
    assert all(before[2] == after[1] for before, after in pairwise(spans))
    sites = [line for line in lines if line[4] != "<NON_REF>"]
    assert [(*line[:4], line[4].removesuffix(",<NON_REF>"), *line[5:7]) for line in sites] == [
        tuple(line[:7]) for line in call(reference, records)
    ]
    for line in sites:
        alleles = line[4].count(",") + 2
        assert [fields(line)[key].count(",") + 1 for key in ("AD", "PL")] == [
            alleles,
            math.comb(alleles + 1, 2),
        ]
    sure = sum(
        end - first for (_, first, end), line in zip(spans, lines, strict=True) if fields(line)["GQ"] == "99"
    )
    assert 80_000 < sure < 101_000


def test_a_blocks_confidence_follows_its_depth(plain):
    reads = single_reads(plain, (4, "c", 100, "200M", BASES[100:300]), (20, "c", 150, "100M", BASES[150:250]))
    blocks = {line[1]: line[8:] for line in call(plain, reads, gvcf=True)}
    assert blocks["1"] == ["GT:DP:GQ:MIN_DP:PL", "0/0:0:0:0:0,0,0"]
    assert blocks["101"][1].startswith("0/0:4:12:4:0,12,")
    assert blocks["151"][1].startswith("0/0:24:72:24:0,72,")


def test_a_gvcf_of_targets_and_two_ploidies_covers_just_those_at_any_region_size(deep):
    reference, records = deep
    caller, pieces = start(reference, gvcf=True), tiles(reference, 777)[120:150]
    called = {1: Intervals(pieces[::4]), 2: Intervals(pieces[1::4] + pieces[2::4])}

    def lines(cores):
        tasks = (region(records, [core], padding=caller.padding) for core in cores)
        return rows(*(call_by_ploidy(caller, task, called) for task in tasks))

    expected = lines(whole(reference))
    assert lines(tiles(reference, 1000)) == expected
    for ploidy, intervals in called.items():
        spans = covered(line for line in expected if len(re.split("[/|]", fields(line)["GT"])) == ploidy)
        assert Intervals((0, first, end) for _, first, end in spans) == intervals
        assert sum(end - first for _, first, end in spans) == intervals.bases


def wild_read(rng, header, name, contig, bases):
    """Any CIGAR that BAM allows, around a start that may lie at either end of the contig."""
    read = pysam.AlignedSegment(header)
    read.query_name, read.reference_id, read.next_reference_id = name, contig, contig
    at = read.reference_start = rng.choice([0, len(bases) - 1, len(bases) // 2, rng.randrange(len(bases))])
    read.flag, read.mapping_quality = rng.choice([0, 16, 99, 147, 83, 163]), rng.choice([20, 60, 255])
    read.next_reference_start = max(0, at + rng.randint(-150, 150))
    read.template_length = rng.choice([0, 1, -1, 60, -60, 2**31 - 1, 1 - 2**31])
    cigar = [
        (rng.choice([0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]), rng.choice([0, 1, 2, 30, 60, 150, 151, 400]))
        for _ in range(rng.randint(1, 5))
    ]
    sequence = ""
    for kind, length in cigar:
        if kind in (0, 7):
            sequence += bases[at : at + length].ljust(length, "A")
        elif kind in (1, 4, 8):
            sequence += "".join(rng.choices(rng.choice(["ACGT", "A", "ACGTN=RY"]), k=length))
        at += length * (kind in (0, 2, 3, 7, 8))
    read.query_sequence, read.cigartuples = sequence, cigar
    if rng.random() < 0.9:
        read.query_qualities = rng.choices([0, 30, 40, 93], k=len(sequence))
    return read


@pytest.mark.parametrize("seed", range(12))
def test_wild_alignments_give_valid_lines_without_seams(tmp_path, seed):
    rng = random.Random(seed)
    pieces = ["A" * 260, "CA" * 40, "N" * 30, *(random_bases(rng.random(), 150) for _ in range(5))]
    contigs = {"a": "".join(rng.choices(pieces, k=rng.choice([1, 25]))), "b": "C", "c": BASES, "d": BASES}
    reference = write_reference(tmp_path, contigs)
    header, reads = header_of(reference), []
    for number, bases in enumerate(list(contigs.values())[:-1]):
        for _ in range(40):
            read = wild_read(rng, header, f"r{rng.randrange(20)}", number, bases)
            reads += [read] * rng.choice([1, 2, 2, 30])
    # So that no seed passes for want of any site.
    sure = f"sure\t0\td\t151\t60\t100M\t*\t0\t0\t{with_snp(BASES, 200)[150:250]}\t{'I' * 100}"
    reads += [pysam.AlignedSegment.fromstring(sure, header)] * 5
    records = pack(header, sorted(reads, key=lambda read: (read.reference_id, read.reference_start)))
    caller = start(reference, gvcf=bool(seed % 2), min_fraction=0.02 if seed % 5 == 4 else None)
    task = region(records, whole(reference), (1, 2, 2, 1, 2, 5)[seed % 6], padding=caller.padding)
    lines = rows(caller.call(task))
    assert any(line[4] != "<NON_REF>" for line in lines)
    for name, position, _, ref, *_ in lines:
        assert contigs[name].startswith(ref, int(position) - 1)
    assert rows(*(caller.call(replace(task, core=[core])) for core in tiles(reference, 900))) == lines


def test_a_pile_refuses_reads_outside_its_reference(plain):
    reads = single_reads(plain, spanning(1, BASES))
    with pytest.raises(ValueError, match="margin"):
        _native.Pile(reads.data, reads.offsets, BASES.encode(), 0)

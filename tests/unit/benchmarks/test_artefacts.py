from collections import Counter

import numpy as np
import pysam
import pytest

from benchmarks.artefact_rates import Fold, find_fold, rates
from benchmarks.artefacts import echoed, messy_library
from benchmarks.stutter import AMPLIFIED, PCR, PCR_FREE, stuttered
from benchmarks.truth_sets import TruthSet
from mpiseq.formats.contigs import Contig
from mpiseq.simulation.genome import Stretch, random_bases, reverse_complement, write_fasta
from mpiseq.simulation.reads import simulate_pairs
from mpiseq.simulation.variants import write_vcf

LEFT, RIGHT = (random_bases(np.random.default_rng(seed), 1000).tobytes() for seed in (1, 2))
STEM, LOOP = b"GCACCTTGAC", b"TTGAT"
GENOME = LEFT + b"C" + STEM + LOOP + reverse_complement(STEM) + b"C" + RIGHT
REPEAT = 1001, 1026
ADAPTER = b"AGATCGGAAGAG"


def simulate(depth):
    batches = simulate_pairs(np.random.default_rng(0), [GENOME] * 2, messy_library(depth))
    return [b"".join(texts).splitlines()[1::4] for texts in zip(*batches, strict=True)]


@pytest.fixture(scope="module")
def mates():
    return simulate(400)


def folds_in(reads):
    return [fold for read in reads if (fold := find_fold(read, GENOME, 1000))]


def test_a_fold_is_found_on_either_strand_and_not_in_a_straight_read():
    for strand in GENOME, reverse_complement(GENOME):
        read = strand[994:1026] + reverse_complement(strand[900:1001])
        assert find_fold(read, GENOME, 1000) == Fold(REPEAT, lead=7, stem=10, loop=5)
        assert find_fold(strand[994:1144], GENOME, 1000) is None


def test_second_reads_fold_most_at_the_best_inverted_repeat_soon_after_their_start(mates):
    first, second = map(folds_in, mates)
    assert len(second) > 3 * len(first) > 0
    assert Counter(fold.ends for fold in second).most_common(1)[0][0] == REPEAT
    assert 4 <= np.median([fold.lead for fold in second if fold.ends == REPEAT]) <= 8


def test_both_reads_of_a_short_insert_meet_their_adapter_in_the_same_cycle(mates):
    cycles = [
        (first.find(ADAPTER + b"CACAC"), second.find(ADAPTER + b"CGTCG"))
        for first, second in zip(*mates, strict=True)
    ]
    short = [pair for pair in cycles if min(pair) >= 0]
    assert len(short) / len(cycles) == pytest.approx(0.012, rel=0.5)
    assert all(first == second for first, second in short)
    assert any(reverse_complement(ADAPTER) in read[:30] for read in mates[0])


def test_the_same_seed_gives_the_same_reads():
    assert simulate(5) == simulate(5)


def test_a_base_after_a_run_is_misread_on_one_strand_with_a_low_quality():
    def misread(read):
        bases = np.tile(np.frombuffer(read, np.uint8), (500, 1))
        return echoed(np.random.default_rng(0), bases, np.full(bases.shape, 41, np.uint8))

    read = b"ATCATGATGGGGGGGGTCATACTAGTCATGCAT"
    bases, qualities = misread(read)
    wrong = bases[:, 16] != ord("T")
    assert wrong.mean() > 0.02 and set(bases[wrong, 16]) == {ord("G")}
    assert qualities[wrong, 16].max() < 30 and qualities[~wrong, 16].min() < 30
    assert (misread(reverse_complement(read))[0][:, 16] != ord("A")).mean() < 0.01


@pytest.mark.parametrize(
    ("slippage", "length", "share", "grows"),
    [(PCR_FREE, 11, 0.011, False), (PCR, 11, 0.046, False), (PCR, 6, 0, False), (AMPLIFIED, 6, 0.015, True)],
)
def test_slippage_scales_stutter(slippage, length, share, grows):
    text, count = b"GTCG" + b"A" * length + b"CTGC", 5000
    molecules = np.zeros(count, np.int64), np.full(count, len(text))
    gains = stuttered(np.random.default_rng(0), text, *molecules, 1, slippage)[2] - len(text)
    assert np.count_nonzero(gains) / count == pytest.approx(share, rel=0.35)
    assert (gains.sum() > 0) == grows


def test_rates_count_the_artefacts_in_a_bam(tmp_path):
    genome = GENOME[:200] + b"GAAAAAAG" + GENOME[208:]
    straight, wrong = genome[160:260], b"C" if genome[180:181] != b"C" else b"G"
    reads = [
        *[(0, 160, "100M", straight[:20] + wrong + straight[21:])] * 3,
        *[(16, 160, "100M", straight)] * 4,
        (0, 160, "41M1I59M", straight[:41] + b"A" + straight[41:]),
        (128, 994, "32M50S", genome[994:1026] + reverse_complement(genome[951:1001])),
        (0, 1200, "60M12S", genome[1200:1260] + ADAPTER),
    ]
    sample = TruthSet(
        tmp_path, tmp_path / "ref.fa", tmp_path / "truth.vcf.gz", tmp_path / "confident.bed", []
    )
    write_fasta(sample.reference, [Stretch("c", 0, genome)])
    write_vcf(sample.truth, [Contig("c", len(genome))], [], "truth")
    sample.confident.write_text("c\t100\t1100\nc\t1150\t1300\nunseen\t0\t9000\n")
    (tmp_path / "aligned").mkdir()
    path = str(tmp_path / "aligned" / "S.bam")
    with pysam.AlignmentFile(path, "wb", reference_names=["c"], reference_lengths=[len(genome)]) as bam:
        for flag, start, cigar, bases in reads:
            line = f"r\t{flag}\tc\t{start + 1}\t60\t{cigar}\t*\t0\t0\t{bases.decode()}\t{',' * len(bases)}"
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    pysam.index(path)

    expected = {
        "first reads that fold, %": "0.00",
        "second reads that fold, %": "100.00",
        "reads that run into adapter, %": "10.00",
        "one-strand errors, per Mb": "833",
        "their median base quality": "11",
    }
    measured = rates(sample)
    assert {name: measured[name] for name in expected} == expected
    assert float(measured["stutter at homopolymers of 5-7, %"]) > 0

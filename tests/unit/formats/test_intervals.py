"""Sets of bases, BED files and ploidy."""

import gzip
import pickle
import random

import numpy as np
import pytest

from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.bed import read_bed
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.ploidy import ploidy_map

CONTIGS = [Contig("chr1", 60), Contig("HLA-A*01:01", 40), Contig("chrM", 50)]
GRCH37 = [Contig("1", 1000), Contig("X", 155270560), Contig("Y", 59373566)]
GRCH38 = [Contig("chr1", 1000), Contig("chrX", 156040895), Contig("chrY", 57227415)]
T2T = [Contig("chr1", 1000), Contig("chrX", 154259566), Contig("chrY", 62460029)]
BED = "chr1\t0\t20\nchr1\t30\t60\nHLA-A*01:01\t5\t6\n"


def bases_of(intervals):
    return {(contig, base) for contig, start, end in intervals for base in range(start, end)}


def random_intervals(rng):
    numbers = rng.choices(range(3), k=rng.randrange(10))
    return [Interval(n, *sorted(rng.choices(range(CONTIGS[n].length + 1), k=2))) for n in numbers]


def saved(folder, content):
    (folder / "a.bed").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "a.bed"


def test_intervals_behave_as_sets_of_bases():
    rng = random.Random(1)
    genome = bases_of(Intervals.whole(CONTIGS))
    for _ in range(300):
        a, b, pad = random_intervals(rng), random_intervals(rng), rng.randrange(6)
        found, bases = pickle.loads(pickle.dumps(Intervals(a))), bases_of(a)
        near = {(contig, base + step) for contig, base in bases for step in range(-pad, pad + 1)}
        for result, expected in [
            (found, bases),
            (found.intersect(b), bases & bases_of(b)),
            (found.subtract(Intervals(b)), bases - bases_of(b)),
            (found.padded(pad, CONTIGS), near & genome),
        ]:
            assert bases_of(result) == expected
            assert result.bases == len(expected)
            assert len(result) == sum((contig, base - 1) not in expected for contig, base in expected)
            assert list(result) == sorted(result)
            assert (result.digest == found.digest) == (expected == bases)
        spans = [*b, Interval(-1, -1, 0)]
        covered = [len(bases & bases_of([span])) for span in spans]
        assert found.covered_bases(Spans(*np.array(spans).T)).tolist() == covered
        assert found.overlapping(Spans(*np.array(spans).T)).tolist() == [count > 0 for count in covered]


@pytest.mark.parametrize(
    "content",
    [
        BED.rstrip(),
        BED.encode("utf-16"),
        gzip.compress(BED.encode()),
        "\ufeff" + BED.replace("\n", "\r\n"),
        BED.replace("\t", "  "),
        'browser position chr1:1-9\ntrack name="a b"\n# note\n\t\t\n' + BED,
        '"chrom"\t"chromStart"\t"chromEnd"\n' + BED.replace("chr1", '"chr1"'),
        "HLA-A*01:01 5 6 a name\nchr1 40 60\nchr1 30 40\nchr1 0 15\nchr1 3 20\n",
    ],
)
def test_bed_as_people_save_it(content, tmp_path):
    assert list(read_bed(saved(tmp_path, content), CONTIGS)) == [(0, 0, 20), (0, 30, 60), (1, 5, 6)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\t0\t5\n", "line 1 names the contig '1'.*calls it 'chr1'"),
        (BED + "MT\t0\t5\n", "line 4 names the contig 'MT'.*calls it 'chrM'"),
        ("chr9\t0\t5\n", "'chr9', which is not among"),
        ("chr1\t0\t61\n", "ends at 61, but chr1 has only 60"),
        ("chr1\t5\t5\n", "holds no base"),
        ("chr1\t\t5\t9\n", "the start is ''"),
        ("chr1\t0\tNA\n", "the end is 'NA'"),
        ("chr1:1-5\n" + BED, "line 1.*not a contig, a start and an end"),
        ("track name=x\n", "holds no intervals"),
        ("", "holds no intervals"),
        (gzip.compress(BED.encode())[:-9], "cut short"),
    ],
)
def test_bad_bed_is_refused_by_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_bed(saved(tmp_path, content), CONTIGS)


@pytest.mark.parametrize(
    ("contigs", "x", "y"),
    [
        (GRCH37, [(60000, 2699520), (154931043, 155260560)], [(10000, 2649520), (59034049, 59363566)]),
        (GRCH38, [(10000, 2781479), (155701382, 156030895)], [(10000, 2781479), (56887902, 57217415)]),
        (T2T, [(0, 2394410), (153925834, 154259566)], [(0, 2458320), (62122809, 62460029)]),
    ],
)
def test_males_are_haploid_outside_the_pseudoautosomal_regions(contigs, x, y):
    genome = Intervals.whole(contigs)
    male = pickle.loads(pickle.dumps(ploidy_map(contigs, 2, "XY", None)))
    diploid = [(0, 0, 1000), *((1, *part) for part in x), *((2, *part) for part in y)]
    assert male.within(genome) == {1: genome.subtract(diploid), 2: Intervals(diploid)}
    assert not male.warnings
    female = ploidy_map(contigs, 2, "XX", None)
    assert female.within(None) == {2: genome} and female.digest == ploidy_map(contigs, 2, None, None).digest
    # In the first release, the sex changed nothing on T2T, and its jobs must still resume.
    assert (male.digest == female.digest) == male.is_male_on_t2t == (contigs == T2T)


@pytest.mark.parametrize(
    ("name", "warning"), [("chrX", "on chrX, where the length"), ("Z", "no contig called")]
)
def test_unknown_assembly_keeps_the_default_and_warns(name, warning):
    ploidies = ploidy_map([Contig(name, 99)], 2, "XY", None)
    assert ploidies.within(Intervals([(0, 0, 99)])) == {2: Intervals([(0, 0, 99)])}
    assert warning in ploidies.warnings[0]


def test_ploidy_map_overrides_sex_and_zero_is_not_called(tmp_path):
    ploidies = ploidy_map(GRCH38, 2, "XY", saved(tmp_path, "chrX 10 20 3\nchrX 20 30 0\nchrX 30 40 2\n"))
    assert {ploidy: list(part) for ploidy, part in ploidies.within(Intervals([(1, 0, 50)])).items()} == {
        1: [(1, 0, 10), (1, 40, 50)],
        2: [(1, 30, 40)],
        3: [(1, 10, 20)],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [("chr1 0 9\n", "line 1: the fourth column"), ("chr1 0 3 1\nchr1 5 9 1\nchr1 8 20 3\n", "lines 2 and 3")],
)
def test_bad_ploidy_map_is_refused(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ploidy_map(CONTIGS, 2, None, saved(tmp_path, content))

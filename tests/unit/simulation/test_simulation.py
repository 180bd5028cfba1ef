import gzip
import re
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pysam
import pytest

from benchmarks.real_variants import read_variants
from benchmarks.stutter import stuttered
from mpiseq.errors import InputError
from mpiseq.simulation import simulate_demo
from mpiseq.simulation.genome import (
    Stretch,
    find_tandem_repeats,
    random_bases,
    reverse_complement,
)
from mpiseq.simulation.reads import Library, simulate_pairs


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return simulate_demo(tmp_path_factory.mktemp("demo") / "new folder")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def simulate(sequence, **settings):
    """Names, bases and qualities of first reads, and of second reads."""
    batches = simulate_pairs(np.random.default_rng(0), [sequence] * 2, Library(**settings))
    files = [b"".join(texts).splitlines() for texts in zip(*batches, strict=True)]
    return [(lines[::4], lines[1::4], lines[3::4]) for lines in files]


def locate(strands, read):
    """Where a read starts in a sequence without repeats, by the vote of its parts."""
    places = [(strands.find(read[at : at + 15]), at) for at in range(0, len(read), 15)]
    return Counter(place - at for place, at in places if place >= 0).most_common(1)[0][0]


@pytest.fixture(scope="module")
def located():
    """Both strands of a sequence, its reads, and where they start."""
    sequence = random_bases(np.random.default_rng(1), 20_000).tobytes()
    strands, mates = sequence + reverse_complement(sequence), simulate(sequence)
    return strands, mates, np.array([[locate(strands, read) for read in reads] for _, reads, _ in mates])


def test_the_demo_is_the_same_each_time_and_is_left_alone(demo, tmp_path):
    again = simulate_demo(tmp_path)
    assert contents(tmp_path) == contents(demo.truth.parent)
    times = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert simulate_demo(tmp_path) == again
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}


def test_an_interrupted_demo_is_made_again(demo, tmp_path):
    (tmp_path / "reads_1.fq.gz").write_bytes(demo.reads_1.read_bytes()[:1000])
    simulate_demo(tmp_path)
    assert contents(tmp_path) == contents(demo.truth.parent)


def test_the_demo_has_30x_of_uniquely_named_pairs(demo):
    first, second = (gzip.decompress(path.read_bytes()).splitlines() for path in (demo.reads_1, demo.reads_2))
    names = [line.split()[0] for line in first[::4]]
    assert names == [line.split()[0] for line in second[::4]]
    assert len(set(names)) == len(names) == pytest.approx(200_000 * 30 / 300, rel=0.01)
    assert all(re.fullmatch(rb"@\w+:\d+:\w+(:\d+){4}", name) for name in names)
    assert {len(line) for line in first[1::2] + second[1::2]} == {150}


def test_real_variants_are_planted_only_on_their_own_reference(data):
    folder = data / "human-chr20"
    bases = pysam.FastaFile(folder / "ref.fa.gz").fetch("20", 100_000, 300_000).upper().encode()
    variants = read_variants(folder / "na12878.vcf.gz", Stretch("20", 100_000, bases))
    records = pysam.VariantFile(folder / "na12878.vcf.gz").fetch("20", 100_000, 300_000)
    assert variants == [("20", r.start, r.alleles, r.samples[0]["GT"]) for r in records]
    with pytest.raises(InputError, match="where the reference has"):
        read_variants(folder / "na12878.vcf.gz", Stretch("20", 100_001, bases))


def test_tandem_repeats_are_found_once_with_their_shortest_unit():
    repeats = find_tandem_repeats(b"A" * 12 + b"CG" + b"TC" * 4 + b"TGGGGGGGA" + b"CTT" * 3)
    assert np.transpose(repeats).tolist() == [[0, 1, 12], [14, 2, 9], [31, 3, 9]]


def test_errors_follow_the_qualities_which_fall_along_the_read(located):
    strands, mates, starts = located
    bases, qualities = (
        np.frombuffer(b"".join(mates[0][field] + mates[1][field]), np.uint8).reshape(-1, 150)
        for field in (1, 2)
    )
    wrong = bases != np.frombuffer(strands, np.uint8)[starts.reshape(-1, 1) + np.arange(150)]
    assert len(np.unique(qualities)) == 6
    for quality in np.unique(qualities):
        expected = (qualities == quality).sum() * 10 ** ((33.0 - quality) / 10)
        assert abs(wrong[qualities == quality].sum() - expected) < 4 * expected**0.5
    assert qualities[:, :20].mean() > qualities[:, -20:].mean() + 2


def test_mates_face_each_other_and_come_shuffled_from_both_strands(located):
    strands, _, starts = located
    inserts = len(strands) - starts.sum(axis=0)
    assert (inserts.mean(), inserts.std()) == pytest.approx((400, 70), abs=6)
    assert (starts[0] < len(strands) // 2).mean() == pytest.approx(0.5, abs=0.05)
    assert abs(np.corrcoef(starts[0, 1:], starts[0, :-1])[0, 1]) < 0.1


def test_duplicates_have_their_share_and_some_are_optical(located):
    _, [(names, _, _), _], starts = located
    families = defaultdict(list)
    for name, place in zip(names, starts.T.tolist(), strict=True):
        families[tuple(place)].append(np.array(name.split()[0].split(b":")[4:], int))
    pairs = [pair for family in families.values() for pair in combinations(family, 2)]
    assert len(names) - len(families) == pytest.approx(0.07 * len(names), abs=2)
    assert sum(a[0] == b[0] and max(abs(a - b)) <= 100 for a, b in pairs) == round(0.2 * 0.07 * len(names))


@pytest.mark.parametrize("unit", [b"A", b"CA"])
@pytest.mark.parametrize("slippage", [0, 0.01])
def test_reads_slip_by_one_unit_of_a_repeat(unit, slippage):
    left, right = (random_bases(np.random.default_rng(seed), 300).tobytes() for seed in (2, 3))
    sequence = left + b"GGTCGT" + unit * 12 + b"GCTTGG" + right
    [(_, first, _), (_, second, _)] = simulate(sequence, depth=2000, slippage=slippage)
    text = b" ".join(first + second)
    runs = re.findall(b"GGTCGT((?:%s)+)GCTTGG" % unit, text + reverse_complement(text))
    copies = Counter(len(run) // len(unit) for run in runs)
    assert set(copies) == ({11, 12, 13} if slippage else {12})
    assert copies[12] / len(runs) == pytest.approx(1 - 12 * slippage, abs=0.03)


def stutter_at(unit, copies, depth):
    """For each pair, the units that its reads gained at a repeat: None for a read that does not span it."""
    left, right = (random_bases(np.random.default_rng(seed), 100).tobytes() for seed in (2, 3))
    sequence = left + b"GGTCGT" + unit * copies + b"GCTTGG" + right
    mates = simulate(sequence, depth=depth, insert_mean=200, insert_deviation=10, copying=stuttered)

    def gain(read):
        run = re.search(b"GGTCGT((?:%s)+)GCTTGG" % unit, read + b" " + reverse_complement(read))
        return run and len(run[1]) // len(unit) - copies

    return [(gain(first), gain(second)) for first, second in zip(mates[0][1], mates[1][1], strict=True)]


@pytest.mark.parametrize(
    ("unit", "copies", "share"),
    [(b"A", 9, 0.007), (b"A", 12, 0.04), (b"A", 20, 0.22), (b"CA", 7, 0.008), (b"CA", 15, 0.06)],
)
def test_stutter_grows_with_the_repeat(unit, copies, share):
    gains = [gain for gain, _ in stutter_at(unit, copies, 10_000) if gain is not None]
    assert np.count_nonzero(gains) / len(gains) == pytest.approx(share, rel=0.35)


def test_both_mates_show_their_molecules_stutter_which_mostly_shortens():
    pairs = [pair for pair in stutter_at(b"A", 20, 4000) if None not in pair]
    assert all(first == second for first, second in pairs)
    assert [gain for gain, _ in Counter(first for first, _ in pairs).most_common()] == [0, -1, 1, -2, 2]

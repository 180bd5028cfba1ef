"""The suffix sorter, against `bwa index`, on the repeats that make sorting hard."""

import random
import subprocess

import pytest

from mpiseq.reference import IndexKind, ensure_index, prepare_reference
from mpiseq.reference.building import Budget, building_memory, sorter
from tests.helpers.indexing import bases, contents, quiet, write_fasta
from tests.helpers.support import require

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def mutated(rng, sequence, rate):
    letters = list(sequence)
    for place in rng.sample(range(len(letters)), int(rate * len(letters))):
        letters[place] = rng.choice("ACGT")
    return "".join(letters)


def repetitive(rng):
    """Stretches whose lengths lie on both sides of the sorter's period, and of the words that it compares."""

    def length():
        return rng.choice([20, 27, 28, 64, 1000, 1023, 1024, 1025, 2048, 5000]) + rng.choice([0, 0, 1, 7])

    def unique(size):
        return "".join(rng.choices("ACGT", k=size))

    def copy():
        start = rng.randrange(len(sequence))
        return mutated(rng, sequence[start : start + 3 * length()], rng.choice([0, 0, 0.001, 0.05]))

    def satellite():
        unit = unique(rng.choice([1, 2, 5, 171, 1024]))
        return mutated(rng, unit * (4 * length() // len(unit) + 1), rng.choice([0, 0.002]))

    def family():
        element = unique(60)
        return "".join(mutated(rng, element, 0.02) + unique(5) for _ in range(300))

    kinds = [
        lambda: unique(length()),
        copy,
        lambda: copy()[::-1].translate(COMPLEMENT),
        satellite,
        family,
        lambda: "N" * length(),
    ]
    # The text ends with the complement of the start, and the sorter reads A after its end.
    sequence = rng.choice(["T" * length(), unique(length()), satellite()])
    for _ in range(rng.randrange(1, 14)):
        sequence += rng.choice(kinds)()
    return sequence * rng.choice([1, 1, 2, 3])


def build(fasta, kind, folder, threads=2, memory=None, progress=quiet):
    reference = prepare_reference(fasta, folder, quiet)
    return ensure_index(reference, kind, threads=threads, memory=memory, progress=progress)


def assert_builds_bwas_index(fasta, folder, threads):
    built = {kind: build(fasta, kind, folder / kind.value, threads) for kind in IndexKind}
    subprocess.run([require("bwa"), "index", fasta], check=True, capture_output=True)
    converted = build(fasta, MEM2, folder / "converted")
    assert [index.origin for index in (*built.values(), converted)] == ["built", "built", "converted"]
    assert contents(built[BWA].prefix, BWA) == contents(fasta, BWA)
    assert contents(built[MEM2].prefix, MEM2) == contents(converted.prefix, MEM2)


@pytest.mark.parametrize("seed", range(40))
def test_repeats_sort_as_in_bwa_however_the_work_is_divided(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    sequence = repetitive(rng)
    passes, scratch_size = rng.choice([1, 3, 25]), rng.choice([1, 250, 1 << 16])

    def within(memory, length, threads, largest_bucket=0):
        least = Budget.least(length, largest_bucket).pass_size
        return Budget(threads, max(least, 2 * length // passes), scratch_size)

    monkeypatch.setattr(Budget, "within", within)
    monkeypatch.setattr(sorter, "_TASK_ENTRIES", rng.choice([1 << 10, 1 << 12, 1 << 19]))
    assert_builds_bwas_index(write_fasta(tmp_path / "ref.fa", one=sequence), tmp_path, rng.choice([1, 2, 5]))


def test_gaps_longer_than_the_period_of_bwas_random_bases(tmp_path):
    """bwa fills gaps with bits of lrand48 that repeat every 2^19 bases."""
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 99) + "N" * 1_100_000, two="N" * 600_000 + "ACGT")
    assert_builds_bwas_index(fasta, tmp_path, 2)


def test_an_index_is_built_if_converting_would_not_fit(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 50_000))
    subprocess.run([require("bwa"), "index", fasta], check=True, capture_output=True)
    built = build(fasta, MEM2, tmp_path / "tight", memory=building_memory(50_000))
    converted = build(fasta, MEM2, tmp_path / "roomy")
    assert (built.origin, converted.origin) == ("built", "converted")
    assert contents(built.prefix, MEM2) == contents(converted.prefix, MEM2)

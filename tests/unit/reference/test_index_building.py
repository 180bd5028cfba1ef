"""The suffix sorter, against `bwa index`, on the repeats that make sorting hard."""

import random
import subprocess

import pytest

from mpiseq.errors import InputError, ResourceError
from mpiseq.reference import IndexKind, ensure_index, prepare_reference
from mpiseq.reference.building import Budget, _native, building_memory, sorter
from mpiseq.system.resources import own_cores
from tests.helpers.jobs import ROOT, error_of, mpich, mpiseq, reads_of
from tests.helpers.support import require
from tests.unit.reference.test_index import assert_checksums, bases, contents, quiet, write_fasta

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2
GIB = 1 << 30
HUMAN = 3_217_346_917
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


@pytest.mark.parametrize(("threads", "more_memory"), [(1, 0), (4, 0), (3, 9 << 20), (8, GIB)])
def test_any_threads_and_memory_give_bwa_mem2s_index(data, tmp_path, threads, more_memory):
    name = "na12878-wgs/ref.fa"
    memory = building_memory(400_000) + more_memory
    assert_checksums(data, name, build(data / name, MEM2, tmp_path, threads, memory))


@pytest.mark.parametrize("seed", range(50))
def test_a_budget_stays_within_the_memory(seed):
    rng = random.Random(seed)
    length, threads = int(10 ** rng.uniform(0, 10.5)), rng.choice([1, 2, 16, 256])
    memory = building_memory(length) + int(10 ** rng.uniform(0, 12))
    budget = Budget.within(memory, length, threads)
    assert budget.memory(length) <= memory
    assert 1 <= budget.threads <= threads
    assert budget.pass_size >= _native.rank_count(2 * length)


def test_a_human_genome_fits_a_laptop_and_uses_all_cores_of_a_node():
    assert Budget.within(6 * GIB, HUMAN, 8).threads == 8
    roomy = Budget.within(500 * GIB, HUMAN, 128)
    assert roomy.threads == 128
    assert roomy.memory(HUMAN) < 12 * GIB


def test_too_little_memory_is_refused_before_any_work(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 1000))
    assert "needs 100.5 MiB of memory, but has 20.0 MiB" in error_of("index", fasta, "--memory", "20M")
    assert not list(tmp_path.rglob("bwa-mem2*"))
    assert "Index built" in mpiseq("index", fasta, "--memory", "101M", "--threads", "3").stdout


def test_a_bucket_that_outgrows_the_memory_is_refused(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", one="A" * 300_000)
    with pytest.raises(ResourceError, match=r"needs 103\.7 MiB"):
        build(fasta, MEM2, tmp_path, memory=building_memory(300_000))
    assert build(fasta, MEM2, tmp_path, memory=104 << 20).origin == "built"


def test_a_reference_past_the_limit_is_refused():
    with pytest.raises(InputError, match="at most 34,359,738,367"):
        Budget.within(1 << 50, 1 << 35, 1)


def test_an_index_is_built_if_converting_would_not_fit(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 50_000))
    subprocess.run([require("bwa"), "index", fasta], check=True, capture_output=True)
    built = build(fasta, MEM2, tmp_path / "tight", memory=building_memory(50_000))
    converted = build(fasta, MEM2, tmp_path / "roomy")
    assert (built.origin, converted.origin) == ("built", "converted")
    assert contents(built.prefix, MEM2) == contents(converted.prefix, MEM2)


def test_progress_only_advances_and_reaches_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(sorter, "_TASK_ENTRIES", 1 << 10)
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 9000) * 3)
    shares = {}
    build(
        fasta,
        BWA,
        tmp_path,
        progress=lambda step, done, total: shares.setdefault(step, []).append(done / total),
    )
    assert len(shares["sorting suffixes"]) > 20
    for seen in shares.values():
        assert seen == sorted(seen)
        assert seen[-1] == 1


def test_a_job_builds_on_the_cores_of_all_the_nodes_bound_ranks(simulated, tmp_path):
    if own_cores() < 2:
        pytest.skip("one core cannot show binding")
    hook = """if True:
        import os, pathlib
        from mpiseq.reference import ensure
        real = ensure.sorted_rows
        def sorted_rows(packed, threads, *more):
            pathlib.Path(__file__).with_name("seen").write_text(f"{threads} on {len(os.sched_getaffinity(0))}")
            return real(packed, threads, *more)
        ensure.sorted_rows = sorted_rows
    """
    (tmp_path / "sitecustomize.py").write_text(hook)
    words = "align", *reads_of(simulated), "--unsorted", "--index-dir", tmp_path, "-o", tmp_path / "out"
    bound = [*mpich(2), "-bind-to", "hwthread"]
    mpiseq(*words, launcher=bound, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert (tmp_path / "seen").read_text() == "2 on 2"

"""The suffix sorter's threads, memory and progress."""

import random

import pytest

from mpiseq.errors import InputError, ResourceError
from mpiseq.reference import IndexKind, ensure_index, prepare_reference
from mpiseq.reference.building import Budget, _native, building_memory, sorter
from tests.helpers.indexing import assert_checksums, bases, quiet, write_fasta
from tests.helpers.jobs import in_process

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2
GIB = 1 << 30
HUMAN = 3_217_346_917


def build(fasta, kind, folder, threads=2, memory=None, progress=quiet):
    reference = prepare_reference(fasta, folder, quiet)
    return ensure_index(reference, kind, threads=threads, memory=memory, progress=progress)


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


def test_too_little_memory_is_refused_before_any_work(tmp_path, capsys):
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 1000))
    with pytest.raises(ResourceError, match=r"needs 100\.5 MiB of memory, but has 20\.0 MiB"):
        in_process("index", fasta, "--memory", "20M")
    assert not list(tmp_path.rglob("bwa-mem2*"))
    assert in_process("index", fasta, "--memory", "101M", "--threads", "3") == 0
    assert "Index built" in capsys.readouterr().out


def test_a_bucket_that_outgrows_the_memory_is_refused(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", one="A" * 300_000)
    with pytest.raises(ResourceError, match=r"needs 103\.7 MiB"):
        build(fasta, MEM2, tmp_path, memory=building_memory(300_000))
    assert build(fasta, MEM2, tmp_path, memory=104 << 20).origin == "built"


def test_a_reference_past_the_limit_is_refused():
    with pytest.raises(InputError, match="at most 34,359,738,367"):
        Budget.within(1 << 50, 1 << 35, 1)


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

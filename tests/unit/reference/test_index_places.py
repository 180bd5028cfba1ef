"""Where an index is stored and found, when the reference is a link or its folder is another user's."""

import contextlib
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from mpiseq.planning.outlook import look_at_reference
from mpiseq.reference import IndexKind, ensure_index, prepare_reference, store
from mpiseq.reference.layout import part
from tests.helpers.indexing import quiet

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2
TEXT = ">chr1\n" + "".join(random.Random(1).choices("ACGT", k=2000)) + "\n"


@pytest.fixture
def fasta(monkeypatch):
    """data/ref.fa, in a folder that other users can enter, as they cannot pytest's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        folder.chmod(0o777)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        monkeypatch.setattr(store, "has_settled", lambda paths: True)
        (folder / "data").mkdir()
        (folder / "data/ref.fa").write_text(TEXT)
        yield folder / "data/ref.fa"


def link(fasta, name, target=None):
    path = fasta.parent.parent / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target or fasta)
    return path


def index_of(fasta, kind=MEM2, index_dir=None):
    """The place that holds the index, and the steps that it took to get it."""
    steps = set()

    def progress(step, done, total):
        steps.add(step)

    index = ensure_index(prepare_reference(fasta, index_dir, progress), kind, threads=1, progress=progress)
    return index.prefix.parents[2], steps


def beside(fasta):
    return fasta.with_name(fasta.name + ".mpiseq")


def test_the_next_task_finds_what_was_built_through_a_link_and_reads_nothing(fasta):
    first = link(fasta, "work/ab/genome.fa")
    assert index_of(first)[0] == beside(fasta)
    assert list(first.parent.iterdir()) == [first]
    shutil.rmtree(first.parent)
    link(fasta, "project/ref.fa", "../data/ref.fa")
    link(fasta, "work/cd/ref.fa", "../../project/ref.fa")
    # `..` starts from the folder that really holds a link.
    through_folder = link(fasta, "task", "work/cd") / "ref.fa"
    assert index_of(through_folder) == index_of(fasta) == (beside(fasta), set())


def test_an_index_beside_any_link_of_a_chain_is_found(fasta):
    middle = link(fasta, "project/ref.fa")
    index_of(middle, index_dir=beside(middle))
    assert index_of(middle) == index_of(link(fasta, "work/ref.fa", middle)) == (beside(middle), set())
    assert not beside(fasta).exists()


def test_the_users_own_files_are_found_beside_a_link_in_the_middle(fasta):
    middle, place = link(fasta, "project/ref.fa"), fasta.parent / "other"
    index = ensure_index(prepare_reference(fasta, place, quiet), MEM2, threads=1, progress=quiet)
    for suffix in MEM2.suffixes:
        shutil.copyfile(part(index.prefix, suffix), part(middle, suffix))
    part(middle, ".alt").write_text("chr1\n")
    reference = prepare_reference(link(fasta, "work/ref.fa", middle), None, quiet)
    assert reference.alt == part(middle, ".alt")
    assert ensure_index(reference, MEM2, threads=1, progress=quiet).prefix == middle


def test_an_older_file_moved_over_the_reference_is_not_taken_for_it(fasta):
    older = fasta.with_name("older.fa")
    older.write_text(">1\nACGT\n")
    os.utime(older, (1, 1))
    index_of(fasta)
    assert look_at_reference(fasta, None).index(MEM2).action == "use"
    older.replace(fasta)
    outlook = look_at_reference(fasta, None)
    assert (outlook.index(MEM2).action, outlook.length) == ("build", 4)


def test_an_index_beside_the_target_survives_the_references_later_copy_there(fasta):
    old = link(fasta, "old/ref.fa")
    index_of(old, BWA, index_dir=beside(old))
    assert index_of(old)[0] == beside(fasta)
    place, steps = index_of(link(fasta, "work/ref.fa"))
    assert (place, steps) == (beside(fasta), {"checking the reference", "copying the reference"})


def test_the_index_of_a_read_only_target_goes_beside_the_link(fasta):
    fasta.parent.chmod(0o555)
    staged = link(fasta, "work/ref.fa")
    assert index_of(staged)[0] == beside(staged)


def test_a_touched_reference_is_read_once_more(fasta):
    place = fasta.parent / "indexes"
    index_of(fasta, index_dir=place)
    for seconds in (1, 2):
        os.utime(fasta, (seconds, seconds))
        assert index_of(fasta, index_dir=place) == (place, {"checking the reference"})
        assert index_of(fasta, index_dir=place) == (place, set())


@contextlib.contextmanager
def as_another_user():
    if os.geteuid():
        pytest.skip("only root can become another user")
    os.setresuid(60_001, 60_001, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize("folder_mode", [0o755, 0o777])
def test_another_users_folder_is_read_and_the_rest_goes_to_the_cache(fasta, folder_mode):
    index_of(fasta, BWA)
    index_of(fasta)
    (converted,) = beside(fasta).glob("*/bwa-mem2")
    shutil.rmtree(converted)  # Its lock stays.
    os.utime(fasta, (1, 1))  # And so does a stamp that no longer holds.
    for folder in beside(fasta).glob("**/"):
        folder.chmod(folder_mode)
    cache = fasta.parent.parent / "cache/mpiseq"
    with as_another_user():
        assert index_of(fasta, BWA) == (beside(fasta), {"checking the reference"})
        assert index_of(fasta)[0] == cache
        assert index_of(fasta) == (cache, set())


def test_looking_ahead_passes_over_another_users_closed_folder(fasta):
    index_of(fasta)
    beside(fasta).chmod(0o700)
    with as_another_user():
        assert look_at_reference(fasta, None).index(MEM2).action == "build"
        cache, _ = index_of(fasta)
        assert look_at_reference(fasta, None).index(MEM2).place.is_relative_to(cache)

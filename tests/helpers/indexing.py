"""Small references, and their indexes."""

import hashlib
import random
import shutil

import pytest

from mpiseq.reference import IndexKind, ensure_index, prepare_reference, store
from mpiseq.reference.layout import part

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "mpiseq"


@pytest.fixture
def settled(monkeypatch):
    """Files that were just written count as old enough to be stamped."""
    monkeypatch.setattr(store, "_CLOCK_TICK_NS", 0)


def quiet(step, done, total):
    assert 0 <= done <= total


def no_work(step, done, total):
    pytest.fail(f"needless step: {step}")


def bases(seed, length):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def write_fasta(path, **contigs):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f">{name}\n{sequence}\n" for name, sequence in contigs.items()))
    return path


@pytest.fixture
def fasta(tmp_path):
    one = bases(1, 3000) + "NNNNRYN" + bases(2, 1000)
    return write_fasta(tmp_path / "my $genome" / "ref.fa", one=one, two=bases(3, 2001))


def get(fasta, kind, index_dir=None, progress=quiet):
    return ensure_index(prepare_reference(fasta, index_dir, progress), kind, threads=2, progress=progress)


def contents(prefix, kind):
    return {suffix: part(prefix, suffix).read_bytes() for suffix in kind.suffixes}


def put_beside(fasta, index):
    for suffix in index.kind.suffixes:
        shutil.copy(part(index.prefix, suffix), part(fasta, suffix))


def assert_checksums(data, name, index):
    lines = (line.split() for line in (data / "index-sha256.txt").read_text().splitlines())
    expected = {fields[2]: fields[0] for fields in lines if fields[1] == name}
    actual = {
        suffix: hashlib.sha256(part(index.prefix, suffix).read_bytes()).hexdigest()
        for suffix in (".pac", ".bwt.2bit.64")
    }
    assert actual == expected

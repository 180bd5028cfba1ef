"""Indexes in shared memory, and bwa's registry of them."""

import contextlib
import random
import struct
from pathlib import Path

import pytest

from mpiseq.reference import (
    IndexKind,
    ensure_index,
    memory_file,
    prepare_reference,
    private_index,
    sharing,
)
from mpiseq.reference.attach import attach
from mpiseq.reference.segment import Segment

BWA, MEM2 = IndexKind.BWA, IndexKind.BWA_MEM2
SHM = Path("/dev/shm")
GENOME = "".join(random.Random(1).choices("ACGT", k=5000))


def quiet(step, done, total):
    pass


def make(folder, kind, text=f">chr1\n{GENOME}\n", alt=None):
    folder.mkdir(exist_ok=True)
    (folder / "ref.fa").write_text(text)
    if alt:
        (folder / "ref.fa.alt").write_text(alt)
    reference = prepare_reference(folder / "ref.fa", None, quiet)
    return ensure_index(reference, kind, threads=1, progress=quiet), reference


@contextlib.contextmanager
def filled(prefix):
    segment = Segment(prefix)
    with memory_file.created(prefix.name, segment.size) as memory:
        for piece in reversed(segment.pieces):
            segment.fill(memory, piece)
        yield memory


@contextlib.contextmanager
def attached(index, reference):
    with private_index(index, reference) as prefix, filled(prefix) as memory:
        loaded = attach(prefix, memory)
    yield loaded


@pytest.fixture
def shm(tmp_path, monkeypatch):
    """A folder in the place of /dev/shm, for tests that stage nothing."""
    (tmp_path / "shm").mkdir()
    monkeypatch.setattr(sharing, "_SHM", tmp_path / "shm")
    return tmp_path / "shm"


def write_registry(path, entries):
    body = b"".join(struct.pack("<q", size) + name + b"\0" for name, size in entries)
    path.write_bytes((struct.pack("<HH", len(entries), 4 + len(body)) + body).ljust(1 << 16, b"\0"))


def read_registry(path):
    """Each entry's name and size, by its offset."""
    content, at, entries = path.read_bytes(), 4, {}
    count, end = struct.unpack_from("<HH", content)
    for _ in range(count):
        name = content[at + 8 : content.index(0, at + 8)]
        entries[at] = (name, *struct.unpack_from("<q", content, at))
        at += len(name) + 9
    assert at == end
    return entries

"""The index's segment in memory, and bwa's registry."""

import ctypes
import os
import random
import struct
from pathlib import Path

import bwa_mem3
import pytest

from mpiseq.errors import ResourceError
from mpiseq.reference import (
    SharingError,
    check_can_share,
    memory_file,
    prepare_reference,
    private_index,
    reclaim_shared_indexes,
    registry,
    sharing,
)
from mpiseq.reference.attach import attach
from mpiseq.reference.redirect import redirected
from mpiseq.reference.segment import PIECE_BYTES, Segment
from tests.helpers import sharing as fixtures
from tests.helpers.sharing import GENOME, MEM2, attached, filled, make, quiet, read_registry, write_registry

shm = fixtures.shm


def staged_by_the_library(prefix, folder):
    """What `shm.stage` writes, in a folder of its own, with the addresses of its own heap wiped."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_uint)
    def shm_open(name, flags, mode):
        return ctypes.CDLL(None).open(bytes(folder) + name, flags, mode)

    with sharing._node_lock(), redirected(Path(bwa_mem3._bwa_mem3.__file__), "shm_open", shm_open):
        bwa_mem3.shm.stage(str(prefix))
    reclaim_shared_indexes()  # Its semaphore.
    content = bytearray((folder / f"bwaidx-{prefix.name}").read_bytes())
    (bntseq, _), _, (bntanns, size) = struct.iter_unpack("<8xQQ8x", content[64 + 4 * 32 : 64 + 7 * 32])
    pointers = [bntseq + 16, *range(bntseq + 32, bntseq + 56, 8)]
    pointers += [contig + field for contig in range(bntanns, bntanns + size, 40) for field in (24, 32)]
    for pointer in pointers:
        content[pointer : pointer + 8] = bytes(8)
    return content


@pytest.mark.parametrize("bases", [31, 32, 4999, 5000])
def test_a_segment_is_what_the_library_stages(tmp_path, monkeypatch, bases):
    monkeypatch.setattr("mpiseq.reference.segment.PIECE_BYTES", os.sysconf("SC_PAGESIZE"))
    text, alt = f">chr1\n{GENOME[:bases]}\n", None
    if bases > 32:
        text += "".join(f">c{number}\nACNNRT{GENOME[:number]}\n" for number in range(300))
        alt = "@SQ\tc1\nc2\t0\tc3\nc4\r\n\nc5 x\nstranger\t0\nc6"
    index, reference = make(tmp_path, MEM2, text, alt)
    ann = index.prefix.with_suffix(".ann")
    ann.write_text(ann.read_text().replace("c7 (null)", "c7  a description").replace("c8 (null)", "c8"))
    with private_index(index, reference) as prefix, filled(prefix) as memory:
        assert memory.read() == staged_by_the_library(prefix, tmp_path)


def test_a_segment_is_filled_past_four_gibibytes(tmp_path):
    bases, prefix = 3_200_000_000, tmp_path / "index"
    sizes = MEM2.file_sizes(bases)
    prefix.with_suffix(".ann").write_text(
        f"{bases} 2 11\n0 a\n0 2000000000 0\n0 b\n2000000000 1200000000 1\n"
    )
    prefix.with_suffix(".amb").write_text(f"{bases} 2 1\n3000000000 5 N\n")
    with prefix.with_suffix(".pac").open("wb") as pac, prefix.with_suffix(".bwt.2bit.64").open("wb") as bwt:
        os.pwrite(pac.fileno(), b"last bases", sizes[".pac"] - 11)
        os.pwrite(bwt.fileno(), struct.pack("<6q", 2 * bases + 1, 0, 1, 2, 3, 2 * bases), 0)
        os.pwrite(bwt.fileno(), b"last rows" + struct.pack("<q", 2**32 + 5), sizes[".bwt.2bit.64"] - 17)
    segment = Segment(prefix)
    with memory_file.created("sparse", segment.size) as memory:

        def read(offset, size):
            for piece in {at - at % PIECE_BYTES for at in (offset, offset + size - 1)}:
                segment.fill(memory, piece)
            return os.pread(memory.fileno(), size, offset)

        sections = list(struct.iter_unpack("<8xQQ8x", read(64, 10 * 32)))
        assert struct.unpack("<8q", read(*sections[0]))[5:] == (2 * bases + 1, 2**32 + 5, 3)
        assert read(sum(sections[3]) - 9, 9) == b"last rows"
        assert read(sum(sections[8]) - 10, 10) == b"last bases"
        assert all(offset % 64 == 0 for offset, _ in sections)
        for piece in range(sections[4][0] // PIECE_BYTES, sections[8][0] // PIECE_BYTES + 1):
            segment.fill(memory, piece * PIECE_BYTES)
        assert attach(prefix, memory).contigs() == [("a", 2_000_000_000), ("b", 1_200_000_000)]


def test_an_index_that_is_cut_short_is_named(tmp_path):
    index, reference = make(tmp_path, MEM2)
    os.truncate(index.prefix.with_suffix(".pac"), 100)
    with pytest.raises(ResourceError, match=r"index\.pac is cut short"), attached(index, reference):
        pass


def test_a_file_in_memory_is_fetched_only_while_it_is_offered_and_by_its_user(monkeypatch):
    with memory_file.created("test", 5) as memory:
        with memory_file.offered(memory) as address:
            for _ in range(2):
                with memory_file.fetched(address) as same:
                    assert os.path.sameopenfile(same.fileno(), memory.fileno())
            with monkeypatch.context() as patch:
                patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
                with memory_file.fetched(address) as refused:
                    assert refused is None
        with memory_file.fetched(address) as late:
            assert late is None


def test_reclaiming_takes_an_older_releases_index_and_leaves_other_programs(shm):
    dead = f"mpiseq-{'a' * 16}-bwa-mem2-{'b' * 16}"
    (shm / dead).mkdir()
    for name in (f"bwaidx-{dead}", "bwaidx-hg38.fa", "bwaidx-mpiseq-mine.fa", "sem.bwactl_lock"):
        (shm / name).touch()
    write_registry(shm / "bwactl", [(b"hg38.fa", 5), (dead.encode(), 6)])
    reclaim_shared_indexes()
    assert sorted(path.name for path in shm.iterdir()) == [
        "bwactl",
        "bwaidx-hg38.fa",
        "bwaidx-mpiseq-mine.fa",
    ]
    assert read_registry(shm / "bwactl") == {4: (b"hg38.fa", 5)}

    write_registry(shm / "bwactl", [(dead.encode(), 6)])
    reclaim_shared_indexes()
    assert not (shm / "bwactl").exists()


def test_overlapping_jobs_neither_fill_the_registry_nor_move_a_live_entry(tmp_path):
    path, rng, live = tmp_path / "bwactl", random.Random(1), {}
    write_registry(path, [])
    for launch in range(300):
        name = b"%s-%04d" % (rng.choice([b"bwa", b"bwa-mem2"]), launch)
        write_registry(path, [*read_registry(path).values(), (name, launch)])
        live[name] = None
        registry.drop_entries(path, lambda entry: entry not in live, unused=name)
        live[name] = next(item for item in read_registry(path).items() if item[1] == (name, launch))
        if len(live) > 3:
            del live[rng.choice(list(live)[:-1])]
            registry.drop_entries(path, lambda entry: entry not in live)
        entries = read_registry(path)
        assert set(live.values()) <= set(entries.items())
        assert len(entries) < 20


def test_an_index_too_large_for_memory_is_refused_before_it_is_built(tmp_path, shm, monkeypatch):
    (tmp_path / "ref.fa").write_text(f">chr1\n{GENOME}\n")
    reference = prepare_reference(tmp_path / "ref.fa", None, quiet)
    monkeypatch.setattr(sharing, "memory_limit", lambda: 4 * len(GENOME))
    check_can_share(reference)
    monkeypatch.setattr(sharing, "memory_limit", lambda: 3 * len(GENOME))
    with pytest.raises(SharingError, match="--mem"):
        check_can_share(reference)

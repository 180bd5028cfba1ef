"""One copy of the index per node, with the real aligners and the real /dev/shm."""

import contextlib
import os
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import bwa_mem3
import pytest

from mpiseq.reference import (
    SharingError,
    check_can_share,
    huge_pages,
    private_index,
    shared_index,
)
from tests.helpers import sharing as fixtures
from tests.helpers.sharing import (
    BWA,
    GENOME,
    MEM2,
    SHM,
    attached,
    make,
)
from tests.helpers.support import require

shm = fixtures.shm


def share(index, reference):
    return shared_index(index, reference, bwa=require("bwa"))


def align(kind, index):
    """The position and mapping quality of the read GENOME[1000:1100], given a prefix or a loaded index."""
    read, mate = GENOME[1000:1100].encode(), GENOME[1200:1300][::-1].translate(str.maketrans("ACGT", "TGCA"))
    if kind is MEM2:
        pair = bwa_mem3.ReadPair(b"r", read, b"r", mate.encode())
        loaded = bwa_mem3.BwaIndex(index) if isinstance(index, Path) else index
        records, _ = bwa_mem3.align_batch(loaded, bwa_mem3.MemOpts(), [pair])
        return struct.unpack_from("<8xixB", records[0].bytes)
    command = [require("bwa"), "mem", index, "-"]
    sam = subprocess.run(command, input=b">r\n" + read, capture_output=True, check=True).stdout
    fields = next(line for line in sam.splitlines() if line.startswith(b"r\t")).split(b"\t")
    return int(fields[3]) - 1, int(fields[4])


def traces(prefix):
    """What /dev/shm holds of a launch."""
    return sorted(path.name.removesuffix(prefix.name) for path in SHM.glob(f"*{prefix.name}"))


def test_bwa_reads_the_shared_copy_and_nothing_is_left(tmp_path):
    index, reference = make(tmp_path / "it's a $folder", BWA)
    with pytest.raises(KeyError), share(index, reference) as prefix:
        assert reference.digest[:16] in prefix.name
        assert index.size <= (SHM / f"bwaidx-{prefix.name}").stat().st_size < index.size + 4096
        shutil.rmtree(index.prefix.parent)
        assert align(BWA, prefix) == (1000, 60)
        raise KeyError
    assert traces(prefix) == []


def test_bwa_mem3_reads_the_segment_on_huge_pages_and_frees_it(tmp_path):
    more = "".join(random.Random(2).choices("ACGT", k=2_000_000))
    index, reference = make(tmp_path, MEM2, f">chr1\n{GENOME}{more}\n")
    label = f"/memfd:mpiseq-{reference.digest[:16]}"
    with attached(index, reference) as loaded:
        shutil.rmtree(index.prefix.parent)
        assert align(MEM2, loaded) == (1000, 60)
    before, after = Path("/proc/self/smaps").read_text().split(label)
    span, permissions, *_ = before.rpartition("\n")[2].split()
    assert (int(span.partition("-")[0], 16) % huge_pages.HUGE_PAGE, permissions) == (0, "r--s")
    if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 1):
        assert after.partition("ShmemPmdMapped:")[2].split()[0] == str(3 * 2048)
    del loaded
    assert label not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("kind", "load"), [(BWA, share), (BWA, private_index), (MEM2, attached), (MEM2, private_index)]
)
def test_alt_contigs_are_honoured(tmp_path, kind, load):
    text = f">chr1\n{GENOME}\n>chr1_alt\n{GENOME[:2000]}\n"
    with load(*make(tmp_path, kind, text)) as index:
        assert align(kind, index) == (1000, 0)
    with load(*make(tmp_path, kind, text, alt="chr1_alt\t0\tchr1\t1\n")) as index:
        assert align(kind, index) == (1000, 60)


def test_jobs_with_other_genomes_and_aligners_do_not_meet(tmp_path):
    shifted = f">chr1\n{GENOME[100:]}\n"
    with attached(*make(tmp_path / "a", MEM2)) as first, share(*make(tmp_path / "a", BWA)) as second:
        for kind, load in (MEM2, attached), (MEM2, private_index), (BWA, private_index):
            with load(*make(tmp_path / "b", kind, shifted)) as third:
                assert align(kind, third) == (900, 60)
        assert not third.parent.exists()
        shutil.rmtree(tmp_path / "a")
        assert align(MEM2, first) == align(BWA, second) == (1000, 60)


def test_a_job_that_takes_an_ended_jobs_place_in_the_registry_is_found(tmp_path):
    index, reference = make(tmp_path / "a", BWA)
    shifted = make(tmp_path / "b", BWA, f">chr1\n{GENOME[100:]}\n")
    with contextlib.ExitStack() as first:
        first.enter_context(share(index, reference))
        with share(index, reference) as second:
            first.close()
            with share(*shifted) as third:
                shutil.rmtree(tmp_path / "a")
                shutil.rmtree(tmp_path / "b")
                assert (align(BWA, second), align(BWA, third)) == ((1000, 60), (900, 60))


def test_a_killed_job_is_reclaimed_and_a_live_one_is_not(tmp_path):
    require("bwa")
    index, reference = make(tmp_path, BWA)
    script = """if True:
        import pathlib, sys
        from mpiseq.reference import *
        reference = prepare_reference(pathlib.Path(sys.argv[1]), None, lambda *_: None)
        index = ensure_index(reference, IndexKind.BWA, threads=1, progress=print)
        with shared_index(index, reference, bwa="bwa") as prefix:
            print(prefix, flush=True)
            input()
    """
    command = [sys.executable, "-c", script, reference.source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        other = Path(job.stdout.readline().strip())
        with share(index, reference):
            assert traces(other) == ["", "bwaidx-"]
        job.kill()
    with share(index, reference):
        assert traces(other) == []


def test_a_full_dev_shm_is_refused(tmp_path, shm, monkeypatch):
    index, reference = make(tmp_path, BWA)
    usage = shutil.disk_usage(shm)._replace(free=index.size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(SharingError, match="--shm-size"):
        check_can_share(reference)
    with pytest.raises(SharingError, match="--shm-size"), share(index, reference):
        pass


def test_failed_staging_says_why_and_leaves_nothing(tmp_path):
    index, reference = make(tmp_path, BWA, f">failing\n{GENOME}\n")
    index.prefix.with_suffix(".ann").write_text("")
    with pytest.raises(SharingError, match="bns_restore_core"), share(index, reference):
        pass
    assert not list(SHM.glob(f"*{reference.digest[:16]}*"))

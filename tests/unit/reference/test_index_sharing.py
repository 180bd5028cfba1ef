"""One copy of the index per node, with the real aligners and the real /dev/shm."""

import contextlib
import ctypes
import os
import random
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import bwa_mem3
import pytest

from mpiseq.errors import ResourceError
from mpiseq.reference import (
    IndexKind,
    SharingError,
    check_can_share,
    ensure_index,
    huge_pages,
    memory_file,
    prepare_reference,
    private_index,
    reclaim_shared_indexes,
    registry,
    shared_index,
    sharing,
)
from mpiseq.reference.attach import attach
from mpiseq.reference.redirect import redirected
from mpiseq.reference.segment import PIECE_BYTES, Segment
from tests.helpers import jobs
from tests.helpers.support import require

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


def share(index, reference):
    return shared_index(index, reference, bwa=require("bwa"))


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


class SharedNode:
    """A /dev/shm of its own in which a third user has staged an index, and a folder that all may write to."""

    def __init__(self, folder, simulated):
        self.folder, self.shm = folder, folder / "shm"
        self.shm.mkdir()
        for path in (folder, self.shm):
            path.chmod(0o1777)
        self.sample = folder / "sample"
        shutil.copytree(simulated, self.sample, ignore=shutil.ignore_patterns("*.mpiseq"))
        self.sample.chmod(0o777)
        write_registry(self.shm / "bwactl", [(b"ref.fa", 5)])
        (self.shm / "sem.bwactl_lock").touch()
        for path in self.shm.iterdir():
            os.chown(path, 60_000, 60_000)

    def _mounts(self):
        """Python and mpiseq may lie in a closed folder, like root's home. The jobs see one that holds only them."""
        needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, jobs.ROOT)})
        views = {}
        for path in needed:
            if closed := [parent for parent in path.parents if not parent.stat().st_mode & 0o001]:
                view = views.setdefault(closed[-1], self.folder / f"view{len(views)}")
                (view / path.relative_to(closed[-1])).mkdir(parents=True, exist_ok=True)
                yield ["mount", "--bind", str(path), str(view / path.relative_to(closed[-1]))]
        for target, source in {**views, SHM: self.shm}.items():
            yield ["mount", "--rbind", str(source), str(target)]

    def job_of(self, user, *options):
        """The arguments and keywords of a job on two ranks."""
        home = self.folder / str(user)
        script = "\n".join([*map(shlex.join, self._mounts()), 'exec "$@"'])
        enter = [require("unshare"), "--mount", "sh", "-ec", script, "sh"]
        become = [require("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        arguments = ["align", *jobs.reads_of(self.sample), "-o", home / "out", "--threads", 1, *options]
        env = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "TMPDIR": str(self.folder)}
        return arguments, {"launcher": [*enter, *become, *jobs.mpich(2)], "env": env}

    def digest(self, user):
        return jobs.records_digest(self.folder / str(user) / "out")


@pytest.fixture
def node(simulated):
    if os.geteuid():
        pytest.skip("only root can run jobs as other users")
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter pytest's.
        yield SharedNode(Path(folder), simulated)


def test_two_users_jobs_run_at_once_with_one_copy_each(node):
    def segments_of_ranks(job):
        ranks = [pid for pid in jobs.descendants(job.pid) if jobs.is_alive(pid)]
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found = [inode for pid in ranks for inode in jobs.index_segments(pid)]
            return found if len(found) == 2 else None

    arguments, keywords = node.job_of(60_001, "--chunk-bases", "100k")
    with jobs.running(*arguments, **keywords) as first:
        first_segments = jobs.wait_for(lambda: segments_of_ranks(first), first)
        paused = [pid for pid in jobs.descendants(first.pid) if jobs.index_segments(pid)]
        for pid in paused:
            os.kill(pid, signal.SIGSTOP)
        arguments, keywords = node.job_of(60_002, "--chunk-bases", "100k")
        with jobs.running(*arguments, **keywords) as second:
            second_segments = jobs.wait_for(lambda: segments_of_ranks(second), second)
            for pid in paused:
                os.kill(pid, signal.SIGCONT)
            assert (first.wait(jobs.TIMEOUT), second.wait(jobs.TIMEOUT)) == (0, 0)
    assert len(set(first_segments)) == len(set(second_segments)) == 1
    assert first_segments != second_segments
    assert node.digest(60_001) == node.digest(60_002)
    assert not list((node.folder / "60002").rglob("index.*"))  # It used the first user's.
    assert sorted(path.name for path in node.shm.iterdir()) == ["bwactl", "sem.bwactl_lock"]


def test_bwa_does_without_another_users_registry_even_if_it_is_writable(node):
    require("bwa")
    (node.shm / "bwactl").chmod(0o666)
    arguments, keywords = node.job_of(60_001, "--aligner", "bwa-mem")
    assert "bwactl belongs to another user" in jobs.mpiseq(*arguments, **keywords).stderr
    assert read_registry(node.shm / "bwactl") == {4: (b"ref.fa", 5)}


def test_a_rank_out_of_the_leaders_reach_loads_its_own_copy(simulated, finished_run, tmp_path):
    if os.geteuid():
        pytest.skip("only root can make a network namespace")
    apart = f"""{require("unshare")} --net sh -c '{require("ip")} link set lo up && exec "$@"' sh"""
    launcher = [*jobs.mpich(3), "sh", "-c", f'[ $PMI_RANK != 1 ] || exec {apart} "$@"; exec "$@"', "sh"]
    jobs.mpiseq("run", *jobs.reads_of(simulated), "-o", tmp_path, launcher=launcher)
    assert jobs.records_digest(tmp_path) == jobs.records_digest(finished_run(simulated))

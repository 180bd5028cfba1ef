"""Sharing the index among users, namespaces and hosts."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from mpiseq.simulation.genome import random_bases
from tests.helpers import hosts as fixtures
from tests.helpers import jobs
from tests.helpers.sharing import (
    SHM,
    read_registry,
    write_registry,
)
from tests.helpers.support import require

hosts = fixtures.hosts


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


def test_a_rank_out_of_the_leaders_reach_loads_its_own_copy(small, finished_run, tmp_path):
    if os.geteuid():
        pytest.skip("only root can make a network namespace")
    apart = f"""{require("unshare")} --net sh -c '{require("ip")} link set lo up && exec "$@"' sh"""
    launcher = [*jobs.mpich(3), "sh", "-c", f'[ $PMI_RANK != 1 ] || exec {apart} "$@"; exec "$@"', "sh"]
    jobs.mpiseq("run", *jobs.reads_of(small), "-o", tmp_path, launcher=launcher)
    assert jobs.records_digest(tmp_path) == jobs.records_digest(finished_run(small))
    bases = jobs.run_json(tmp_path)["reference_bases"]
    assert moved(tmp_path, "index_read").total() == pytest.approx(3.5 * bases, rel=0.01)


def moved(out, route):
    """By host."""
    steps = jobs.run_json(out)["traffic"].values()
    return sum(
        (Counter({host: routes.get(route, 0) for host, routes in step.items()}) for step in steps), Counter()
    )


class LargeIndex:
    """A reference whose index has four pieces, and what one rank makes of some reads with it."""

    def __init__(self, folder, small):
        filler = random_bases(np.random.default_rng(1), 4_000_000).tobytes()
        (folder / "ref.fa").write_bytes(b">filler\n%s\n%s" % (filler, (small / "ref.fa").read_bytes()))
        self._arguments = ["align", *jobs.reads_of(small, folder / "ref.fa"), "--chunk-bases", "100k"]
        jobs.mpiseq(*self._arguments, "-o", folder / "out")
        self._digest = jobs.records_digest(folder / "out")
        self._files = [next(folder.rglob(name)) for name in ("index.bwt.2bit.64", "index.pac")]
        self.size = sum(path.stat().st_size for path in self._files)

    def bytes_read(self, out, hosts, mpi, *options):
        """From those files by a whole job, as the kernel tells."""
        calls = "trace=read,pread64,readv,preadv,preadv2,mmap,sendfile,copy_file_range"
        tracer = [require("strace"), "-ff", "-qq", "--seccomp-bpf", "-e", calls, "-e", "signal=none"]
        tracer += [*(f"--trace-path={path}" for path in self._files), "-o", f"{out}.trace"]
        arguments = [*self._arguments, "-o", out, "--threads", 1, *options]
        jobs.mpiseq(*arguments, launcher=[*tracer, *hosts.on("h1")], env=hosts.environment(mpi))
        assert jobs.records_digest(out) == self._digest
        traces = "".join(path.read_text() for path in out.parent.glob(f"{out.name}.trace.*"))
        assert not re.search("^mmap", traces, re.MULTILINE)
        return sum(map(int, re.findall(r"= (\d+)$", traces, re.MULTILINE)))


@pytest.fixture(scope="module")
def large(small, tmp_path_factory):
    return LargeIndex(tmp_path_factory.mktemp("large"), small)


@pytest.mark.parametrize("mpi", ["MPICH", "Open MPI"])
def test_hosts_with_uneven_ranks_read_the_index_once_between_them(hosts, large, mpi, tmp_path):
    read = large.bytes_read(tmp_path / "out", hosts, mpi, "-n", 4, "--hosts", "h1,h2:2,h3")
    assert read == pytest.approx(large.size, abs=100)
    by_host, received = moved(tmp_path / "out", "index_read"), jobs.run_json(tmp_path / "out")["traffic"]
    assert by_host.total() == read
    for host in ("h1", "h2", "h3"):
        assert 0 < by_host[host] < read / 2
        assert received["before align"][host]["network_received"] == pytest.approx(
            read - by_host[host], rel=0.01
        )


def test_the_copies_in_scratch_are_read_once_and_only_by_hosts_that_lack_them(hosts, large, tmp_path):
    options = ["-n", 3, "--hosts", "h1,h2,h3", "--scratch", hosts.scratch]
    assert large.bytes_read(tmp_path / "first", hosts, "Open MPI", *options) == large.size
    for host in ("h2", "h3"):
        shutil.rmtree(next(hosts.own(host, "scratch").glob("mpiseq-copies-*")))
    assert large.bytes_read(tmp_path / "second", hosts, "MPICH", *options) == large.size
    assert set(moved(tmp_path / "second", "scratch_written")) == {"h2", "h3"}

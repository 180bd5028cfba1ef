"""Sharing the index among users and namespaces."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.helpers import jobs
from tests.helpers.sharing import (
    SHM,
    read_registry,
    write_registry,
)
from tests.helpers.support import require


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

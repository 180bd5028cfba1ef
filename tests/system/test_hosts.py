"""Jobs on several hosts."""

import os
import random
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpiseq.errors import ResourceError, UsageError
from mpiseq.launch import hosts as host_lists
from mpiseq.system import folders
from mpiseq.system.node_copies import Original, node_copy
from tests.helpers.hosts import NAMES, hosts  # noqa: F401
from tests.helpers.jobs import (
    TIMEOUT,
    error_of,
    finished_tasks,
    mpiseq,
    reads_of,
    result,
    run_json,
    running,
    wait_for,
)

# ruff: noqa: F811

BOTH_MPIS = pytest.mark.parametrize("mpi", ["MPICH", "Open MPI"])
CUTS = ("--chunk-bases", "100k")


def job_on(hosts, simulated, out, names="h2,h1,h3"):
    resources = ["-n", 3, "--hosts", names, "--threads", 1, "--scratch", hosts.scratch]
    return ["run", *reads_of(simulated), "-o", out, *CUTS, *resources]


def copy_on(hosts, host, name):
    (copy,) = hosts.own(host, "scratch").glob(f"mpiseq-copies-*/*/{name}")
    return copy


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@BOTH_MPIS
def test_a_job_that_loses_a_host_resumes_on_the_others(hosts, mpi, simulated, finished_run, tmp_path):
    expected = result(finished_run(simulated, *CUTS))
    arguments = [*job_on(hosts, simulated, tmp_path), "--heartbeat-timeout", 10]
    with running(*arguments, launcher=hosts.on("h1"), env=hosts.environment(mpi)) as job:
        wait_for(lambda: len(finished_tasks(tmp_path, "align")) >= 6, job)
        reference_copies = {host: copy_on(hosts, host, "reference.fa") for host in NAMES}
        inodes = {host: copy.stat().st_ino for host, copy in reference_copies.items()}
        flip_a_byte(copy_on(hosts, "h3", "index.pac"))
        hosts.lose("h2")
        stderr = job.communicate(timeout=TIMEOUT)[1]
    assert job.returncode == 0, stderr
    assert "going on without h2 (No route to h2)" in stderr
    assert "resuming on 2 ranks on h1, h3" in stderr
    assert "on h3, the copy of index.pac in --scratch was damaged" in stderr
    assert result(tmp_path) == expected
    assert run_json(tmp_path)["hosts"] == ["h1", "h3"]
    for host in ("h1", "h3"):
        assert reference_copies[host].stat().st_ino == inodes[host]
        assert not hosts.processes(host)
        assert not list(hosts.own(host, "shm").glob("*mpiseq*"))


@BOTH_MPIS
def test_three_hosts_give_the_result_of_one(hosts, mpi, simulated, finished_run, tmp_path):
    expected = result(finished_run(simulated, *CUTS))
    arguments = [*job_on(hosts, simulated, tmp_path), "--memory", "200M"]
    index_dir = tmp_path / "indexes"
    with running(
        *arguments, "--index-dir", index_dir, launcher=hosts.on("h1"), env=hosts.environment(mpi)
    ) as job:
        wait_for(lambda: all(list(hosts.own(host, "scratch").glob("*/*/index.bwt*")) for host in NAMES), job)
        shutil.rmtree(index_dir)  # From here on, only the copies can be read.
        stderr = job.communicate(timeout=TIMEOUT)[1]
    assert job.returncode == 0, stderr
    assert result(tmp_path) == expected
    assert run_json(tmp_path)["hosts"] == ["h1", "h2", "h3"]
    assert stderr.count("--memory is below") == stderr.count("keep to (likewise on h2, h3)") == 1


@pytest.mark.parametrize(("names", "blind"), [("h1,h2,h3", "on h2, h3."), ("h2", "on h2.")])
def test_an_out_that_is_not_shared_is_refused(hosts, simulated, names, blind):
    (hosts.own("h3", "scratch") / "out" / "logs").mkdir(parents=True)  # Another folder of the same name.
    arguments = job_on(hosts, simulated, hosts.scratch / "out", names)
    error = error_of(*arguments, launcher=hosts.on("h1"), env=hosts.environment("MPICH"))
    assert f"another folder {blind}" in error
    assert not list(hosts.folder.glob("h*/scratch/mpiseq-copies-*"))


def test_doctor_reports_on_each_host(hosts):
    arguments = ["doctor", "-n", 2, "--hosts", "h1,h3", "-o", hosts.scratch / "out"]
    report = mpiseq(*arguments, launcher=hosts.on("h1"), env=hosts.environment("Open MPI"), status=1).stdout
    assert [line for line in report.splitlines() if line[0] != " "][:3] == ["all hosts", "h1", "h3"]
    assert "another folder on h3" in report


def test_hosts_need_a_rank_count_and_a_pipe_needs_this_host(hosts, simulated, tmp_path):
    arguments = ["run", "-r", simulated / "ref.fa", "-1", "-", "-o", tmp_path, "--hosts", "h2"]
    options = {"status": 2, "launcher": hosts.on("h1"), "env": hosts.environment("MPICH")}
    assert "need -n" in error_of(*arguments, **options)
    assert "a pipe can be read only on this host" in error_of(*arguments, "-n", 1, **options)


def test_a_job_with_no_host_left_says_why(hosts, simulated, tmp_path):
    hosts.lose("h2")
    hosts.lose("h3")
    arguments = job_on(hosts, simulated, tmp_path, "h2,h3")
    error = error_of(*arguments, launcher=hosts.on("h1"), env=hosts.environment("MPICH"))
    assert "no host can be reached: h2 (No route to h2); h3 (No route to h3)" in error


def test_a_host_that_hangs_counts_as_lost(monkeypatch):
    monkeypatch.setattr(host_lists, "SECONDS_TO_ANSWER", 1)
    probes = {"hung": ["sleep", "1000"], "well": ["true"]}
    assert host_lists.failed_probes(probes) == {"hung": "no answer in 1 s"}


def test_host_files_of_each_launcher_are_read(tmp_path):
    path = tmp_path / "hosts"
    path.write_bytes(b"\xef\xbb\xbfa:2\r\n# spare\r\n\r\nb.lan slots=4 max_slots=8 # large\r\nc\r\nc")
    assert host_lists.read_hostfile(path) == {"a": 2, "b.lan": 4, "c": 2}


@pytest.mark.parametrize("entry", ["-v", "a b", "a:0", "a:", ""])
def test_a_malformed_host_is_refused(entry):
    with pytest.raises(UsageError, match="--hosts"):
        host_lists.parse_hosts([entry], "--hosts")


def test_ranks_are_spread_in_proportion_with_this_host_first():
    rng = random.Random(1)
    for _ in range(300):
        names = [f"node-{number}" for number in range(rng.randrange(6))] + [socket.gethostname()]
        slots, ranks = {name: rng.randint(1, 9) for name in names}, rng.randint(1, 40)
        placed = host_lists.spread(ranks, slots)
        assert sum(placed.values()) == ranks
        assert next(iter(placed)) == socket.gethostname()
        for name in names:
            assert abs(placed.get(name, 0) - ranks * slots[name] / sum(slots.values())) < 1


@pytest.fixture
def originals(tmp_path):
    rng = random.Random(2)
    for name in ("db.nsq", "db name.nin"):
        (tmp_path / name).write_bytes(rng.randbytes(300_000))
    return [Original.at(path) for path in sorted(tmp_path.iterdir())]


def stage(originals, scratch):
    with node_copy(originals, scratch) as copy:
        for original in originals:
            assert (copy.folder / original.path.name).read_bytes() == original.path.read_bytes()
        return copy


def test_concurrent_jobs_share_one_copy(originals, tmp_path):
    def inode(_):
        return (stage(originals, tmp_path / "scratch").folder / "db.nsq").stat().st_ino

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(inode, range(6)))) == 1


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda path: os.truncate(path, 10)])
@pytest.mark.parametrize("name", ["db.nsq", ".checksums.json"])
def test_a_damaged_copy_is_replaced(originals, tmp_path, damage, name):
    damage(stage(originals, tmp_path / "scratch").folder / name)
    warnings = stage(originals, tmp_path / "scratch").warnings
    assert name != "db.nsq" or "db.nsq in --scratch was damaged" in warnings[0]
    assert not stage(originals, tmp_path / "scratch").warnings


def test_a_changed_original_is_copied_anew_but_not_in_the_midst_of_a_job(originals, tmp_path):
    stage(originals, tmp_path / "scratch")
    originals[0].path.write_bytes(b"new")
    stage([Original.at(original.path) for original in originals], tmp_path / "scratch")
    with pytest.raises(ResourceError, match="has changed since the job began"):
        stage(originals, tmp_path / "elsewhere")


def test_an_old_copy_goes_unless_it_is_in_use(originals, tmp_path):
    with node_copy(originals[:1], tmp_path / "scratch") as old:
        os.utime(old.folder / ".in-use", (0, 0))
        recent = stage(originals[1:], tmp_path / "scratch")
        assert old.folder.exists()
    stage(originals, tmp_path / "scratch")
    assert recent.folder.exists() and not old.folder.exists()


def test_without_room_the_originals_are_read(originals, tmp_path, monkeypatch):
    unused = stage(originals[:1], tmp_path / "scratch")
    full = shutil.disk_usage(tmp_path)._replace(free=1000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: full)
        copy = stage(originals, tmp_path / "scratch")
    assert "no room" in copy.warnings[0] and not unused.folder.exists()
    assert (copy.folder / "db.nsq").is_symlink()
    assert not (stage(originals, tmp_path / "scratch").folder / "db.nsq").is_symlink()


def test_a_network_filesystem_gets_time_to_show_a_new_file(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_filesystem", lambda _: "nfs4")
    threading.Timer(0.3, (tmp_path / "late").touch).start()
    assert folders.comes_into_view(tmp_path / "late")
    monkeypatch.setattr(folders, "_SECONDS_OF_CACHING", 0.1)
    assert not folders.comes_into_view(tmp_path / "never")

"""Jobs on several hosts."""

import shutil

import pytest

from mpiseq.system.folders import matching
from tests.helpers import hosts as fixtures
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
from tests.helpers.support import flip_a_byte, require

hosts = fixtures.hosts

BOTH_MPIS = pytest.mark.parametrize("mpi", ["MPICH", "Open MPI"])
CUTS = ("--chunk-bases", "100k")


def environment(hosts, mpi):
    if mpi == "Open MPI":
        require("mpiexec.openmpi")
    return hosts.environment(mpi)


def job_on(hosts, sample, out, names="h2,h1,h3"):
    resources = ["-n", 3, "--hosts", names, "--threads", 1, "--scratch", hosts.scratch]
    return ["run", *reads_of(sample), "-o", out, *CUTS, *resources]


def copy_on(hosts, host, name):
    (copy,) = matching(hosts.own(host, "scratch"), f"mpiseq-copies-*/*/{name}")
    return copy


@BOTH_MPIS
def test_a_job_that_loses_a_host_resumes_on_the_others(hosts, mpi, simulated, finished_run, tmp_path):
    expected = result(finished_run(simulated, *CUTS))
    arguments = [*job_on(hosts, simulated, tmp_path), "--heartbeat-timeout", 10]
    with running(*arguments, launcher=hosts.on("h1"), env=environment(hosts, mpi)) as job:
        wait_for(lambda: finished_tasks(tmp_path, "align") >= 6, job)
        reference_copies = {host: copy_on(hosts, host, "reference.fa") for host in hosts.names}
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
def test_three_hosts_give_the_result_of_one(hosts, mpi, small, finished_run, tmp_path):
    expected = result(finished_run(small, *CUTS))
    arguments = [*job_on(hosts, small, tmp_path), "--memory", "200M"]
    index_dir = tmp_path / "indexes"
    with running(
        *arguments, "--index-dir", index_dir, launcher=hosts.on("h1"), env=environment(hosts, mpi)
    ) as job:
        wait_for(
            lambda: all(matching(hosts.own(host, "scratch"), "*/*/index.bwt*") for host in hosts.names), job
        )
        shutil.rmtree(index_dir)  # From here on, only the copies can be read.
        stderr = job.communicate(timeout=TIMEOUT)[1]
    assert job.returncode == 0, stderr
    assert result(tmp_path) == expected
    assert run_json(tmp_path)["hosts"] == ["h1", "h2", "h3"]
    assert stderr.count("--memory is below") == stderr.count("keep to (likewise on h2, h3)") == 1


@pytest.mark.parametrize(("names", "blind"), [("h1,h2,h3", "on h2, h3."), ("h2", "on h2.")])
def test_an_out_that_is_not_shared_is_refused(hosts, small, names, blind):
    (hosts.own("h3", "scratch") / "out" / "logs").mkdir(parents=True)  # Another folder of the same name.
    arguments = job_on(hosts, small, hosts.scratch / "out", names)
    error = error_of(*arguments, launcher=hosts.on("h1"), env=hosts.environment("MPICH"))
    assert f"another folder {blind}" in error
    assert not list(hosts.folder.glob("h*/scratch/mpiseq-copies-*"))


def test_doctor_reports_on_each_host(hosts):
    arguments = ["doctor", "-n", 2, "--hosts", "h1,h3", "-o", hosts.scratch / "out"]
    report = mpiseq(*arguments, launcher=hosts.on("h1"), env=environment(hosts, "Open MPI"), status=1).stdout
    assert [line for line in report.splitlines() if line[0] != " "][:3] == ["all hosts", "h1", "h3"]
    assert "another folder on h3" in report


def test_hosts_need_a_rank_count_and_a_pipe_needs_this_host(hosts, small, tmp_path):
    arguments = ["run", "-r", small / "ref.fa", "-1", "-", "-o", tmp_path, "--hosts", "h2"]
    options = {"status": 2, "launcher": hosts.on("h1"), "env": hosts.environment("MPICH")}
    assert "need -n" in error_of(*arguments, **options)
    assert "a pipe can be read only on this host" in error_of(*arguments, "-n", 1, **options)


def test_a_job_with_no_host_left_says_why(hosts, small, tmp_path):
    hosts.lose("h2")
    hosts.lose("h3")
    arguments = job_on(hosts, small, tmp_path, "h2,h3")
    error = error_of(*arguments, launcher=hosts.on("h1"), env=hosts.environment("MPICH"))
    assert "no host can be reached: h2 (No route to h2); h3 (No route to h3)" in error

"""What NFS, Lustre, Cray's DVS and EFA ask of a job, checked on the system calls of its ranks."""

import re
import sys
from collections import defaultdict

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import CUTS, mpiseq, reads_of
from tests.helpers.support import require


def traced(calls, log, *options):
    """The words before a rank's command. Its log's name ends in its rank."""
    trace = f"{require('strace')} -f -qq -y --seccomp-bpf -e trace={calls} {' '.join(options)}"
    return ["sh", "-c", f'exec {trace} -o "$0.$PMI_RANK" "$@"', str(log)]


@pytest.fixture(scope="module")
def traces(small, tmp_path_factory):
    """The lines of each of three ranks, which stand for hosts. A SAM file has no ending that would size it."""
    folder = tmp_path_factory.mktemp("traced")
    calls = "openat,ftruncate,rename,renameat,renameat2,fork,vfork,clone,clone3"
    launcher = [*jobs.mpich(3), *traced(calls, folder / "trace")]
    options = ["--sam", "--threads", 1, "--aligner", "bwa-mem", "-o", folder / "out"]
    require("bwa")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "MPISEQ", [sys.executable, "-m", "tests.helpers.shared_gather"])
        mpiseq("align", *reads_of(small), *CUTS, *options, launcher=launcher)
    lines = [(folder / f"trace.{rank}").read_text().splitlines() for rank in range(3)]
    return folder / "out", lines


def calls_on_outputs(traces):
    """For each output, every rank's calls on the file that it grows in, under either of its names."""
    out, found = traces[0], defaultdict(list)
    for rank, lines in enumerate(traces[1]):
        for line in lines:
            name = re.search(rf"{out}/(?:\.(S\.[^/]*?)\.partial|work/\w+/output)", line)
            if name and "resumed>" not in line:
                found[name[1] or "S.sam"].append((rank, line))
    return found


def test_a_file_that_hosts_share_is_sized_by_one_and_no_write_is_widened(traces):
    """By `noalignwrite` in nfs(5), a client writes whole pages back. It does not under O_DSYNC."""
    created, *calls = calls_on_outputs(traces)["S.sam"]
    (sizing,) = [place for place, (_, line) in enumerate(calls) if "ftruncate(" in line]
    (_, _), (rank, sized) = calls.pop(sizing - 1), calls.pop(sizing - 1)  # With the opening for it.
    assert "O_CREAT" in created[1] and rank == 0
    assert re.search(rf"ftruncate\(.*, {(traces[0] / 'S.sam').stat().st_size}\b", sized)
    writers = [(rank, line) for rank, line in calls if "openat(" in line and "O_RDONLY" not in line]
    for name in ("/output", ".partial"):
        assert len({rank for rank, line in writers if name in line}) > 1
    assert all("O_DSYNC" in line and "O_TRUNC" not in line for _, line in writers)


def test_the_host_that_renames_a_file_has_created_it(traces):
    """Another host's new name may stay unknown for a minute, by `lookupcache` in nfs(5)."""
    found = calls_on_outputs(traces)
    assert set(found) == {path.name for path in traces[0].glob("S.*")} and len(found) > 2
    for calls in found.values():
        assert [rank for rank, line in calls if "O_CREAT" in line or "rename" in line] == [0, 0]


def test_no_rank_forks(traces):
    """A child that shares its parent's memory until it execs runs no fork handler, as EFA's provider has."""
    for lines in traces[1]:
        rank = lines[0].split()[0]
        threads = {rank}
        starts = []
        for line in lines:
            caller = line.split()[0]
            if caller in threads and re.search(r" (v?fork|clone3?)\(", line):
                starts.append(line)
            if caller in threads and (made := re.search(r"parent_tid=\[(\d+)\]", line)):
                threads.add(made[1])
        assert any("vfork" in line.lower() for line in starts)
        assert all("vfork(" in line or "CLONE_VM" in line for line in starts)


@pytest.mark.parametrize("error", ["ENOSYS", "524"])
def test_a_job_needs_no_flock(error, small, finished_run, tmp_path):
    launcher = traced("flock", tmp_path / "trace", f"-e inject=flock:error={error}")
    places = ["--index-dir", tmp_path / "index", "--scratch", tmp_path / "scratch", "-o", tmp_path / "out"]
    mpiseq("run", *reads_of(small), *CUTS, *places, launcher=launcher)
    assert (tmp_path / "trace.").read_text().count("INJECTED") >= 4
    assert jobs.result(tmp_path / "out") == jobs.result(finished_run(small, *CUTS))
    assert not list(tmp_path.rglob("*.lease"))

"""Where a job's bytes go between aligning and the outputs."""

import os
import sys

import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.engine.store import is_in_place
from mpiseq.formats import bgzf
from tests.helpers import jobs
from tests.helpers.jobs import CUTS, mpiseq, reads_of, result, run_json, traffic, with_other
from tests.helpers.stopping import kill_in

ROOMY = with_other(CUTS, "--memory", "1G")


def pieces_of(out):
    return [notes["records"]["data"] for notes in Ledger(out / FILE_NAME).results("S", "call").values()]


def copied_bytes(out):
    """While gathering, besides the callable BED, whose seams are only known then."""
    lines = (out / "S.callable.bed.gz").read_bytes().removesuffix(bgzf.EOF)
    return run_json(out)["stages"]["gather"]["weight"] - len(lines)


def test_with_enough_memory_chunks_and_outputs_are_written_once_and_not_read(small, finished_run, tmp_path):
    mpiseq("run", *reads_of(small), *ROOMY, "-n", 3, "--threads", 1, "-o", tmp_path)
    assert result(tmp_path) == result(finished_run(small, *CUTS))
    moved, size = traffic(tmp_path), (tmp_path / "S.bam").stat().st_size
    chunks = sum(rank["stored_bytes"] for rank in run_json(tmp_path)["stages"]["align"]["ranks"])
    assert chunks + size < moved["out_written"] < chunks + 1.25 * size
    assert traffic(tmp_path, "sort", "call")["out_read"] < size / 4 and not moved["scratch_written"]
    assert copied_bytes(tmp_path) == 0
    assert (tmp_path / "S.bam").stat().st_nlink == 1


def test_what_memory_does_not_hold_goes_to_scratch(small, finished_run, tmp_path):
    out, cuts = tmp_path / "out", with_other(CUTS, "--memory", "1M")
    mpiseq("run", *reads_of(small), *cuts, "-n", 2, "--scratch", tmp_path / "scratch", "-o", out)
    assert result(out) == result(finished_run(small, *CUTS))
    assert traffic(out, "align")["scratch_written"] > 0 and traffic(out, "call")["scratch_read"] > 0
    assert not traffic(out)["spill_written"]
    assert not all(map(is_in_place, pieces_of(out)))  # Some had no room to wait for their offsets.


@pytest.mark.parametrize("change", ["a damaged piece", "a longer header", "no second names"])
def test_pieces_in_place_are_used_again(change, small, finished_run, tmp_path, monkeypatch):
    out = tmp_path / "out"
    arguments = ["run", *reads_of(small), *ROOMY, "-o", out]
    kill_in("call", arguments, out, jobs.mpich(2))
    saved = pieces_of(out)
    assert len(saved) >= 3 and all(map(is_in_place, saved))
    patches = {
        "a damaged piece": "pass",
        "a longer header": "mpiseq.__version__ += '+a.later.release'",
        "no second names": "os.link = lambda *_: os.stat('')",
    }
    if change == "a damaged piece":
        first = min(saved, key=lambda blob: blob["offset"])
        with (out / "work" / first["file"]).open("r+b") as file:
            os.pwrite(file.fileno(), b"damage", first["offset"] + 100)
    program = f"import os, mpiseq; {patches[change]}; from mpiseq import cli; cli.main()"
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "MPISEQ", [sys.executable, "-c", program])
        mpiseq(*arguments)

    assert result(out) == result(finished_run(small, *CUTS))
    stages = run_json(out)["stages"]
    assert stages["call"]["tasks"] == len(pieces_of(out)) - len(saved) + (change == "a damaged piece")
    assert "align" not in stages and (copied_bytes(out) > 0) == (change == "a longer header")
    assert not list(out.glob(".*")) and not (out / "work").exists()


_HARM_BEFORE_GATHERING = """
import os
from unittest import mock
from mpiseq import cli
from mpiseq.engine.gather import Gather

def harm_and_plan(self, group, results, plan=Gather.plan):
    (path,) = self.job.store.folder.glob("*/output-records.*")
    {harm}
    with mock.patch.object(self.job, "hosts", {hosts}):
        return list(plan(self, group, results))

Gather.plan = harm_and_plan
cli.main()
"""


@pytest.mark.parametrize(
    ("harm", "hosts"),
    [
        ("os.pwrite(os.open(path, os.O_WRONLY), b'harm', 300_000)", ["a"]),
        ("size = path.stat().st_size; os.truncate(path, 300_000); os.truncate(path, size)", ["a", "b"]),
        ("path.unlink()", ["a", "b"]),
    ],
)
def test_harm_to_an_output_while_it_grows_is_noticed(harm, hosts, small, finished_run, tmp_path, monkeypatch):
    arguments = ["run", *reads_of(small), *ROOMY, "-o", tmp_path]
    with monkeypatch.context() as patch:
        program = _HARM_BEFORE_GATHERING.format(harm=harm, hosts=hosts)
        patch.setattr(jobs, "MPISEQ", [sys.executable, "-c", program])
        assert "missing or damaged" in jobs.error_of(*arguments, status=75)
    assert jobs.has_no_result(tmp_path)
    mpiseq(*arguments)
    assert result(tmp_path) == result(finished_run(small, *CUTS))


_FIRST_REGION_FAILS_LAST = """
import threading
from mpiseq import cli
from mpiseq.errors import ToolError
from mpiseq.pipelines.reads.stages.call import Call

ran = threading.Semaphore(0)

def run(self, source, run=Call.run):
    if source.key.task.startswith("0:0-"):
        for _ in range(6):
            ran.acquire()
        raise ToolError("as planned")
    result = run(self, source)
    ran.release()
    return result

Call.run = run
cli.main()
"""


def test_the_pieces_that_wait_for_a_task_that_fails_are_saved(small, finished_run, tmp_path, monkeypatch):
    arguments = ["run", *reads_of(small), *ROOMY, "--threads", 2, "--retries", 0, "-o", tmp_path]
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "MPISEQ", [sys.executable, "-c", _FIRST_REGION_FAILS_LAST])
        assert "as planned" in jobs.error_of(*arguments)
    assert len(pieces_of(tmp_path)) >= 5
    (tmp_path / ".nfs0001").touch()
    mpiseq(*arguments)
    assert result(tmp_path) == result(finished_run(small, *CUTS)) and not list(tmp_path.glob(".*"))

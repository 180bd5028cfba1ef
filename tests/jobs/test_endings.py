"""How a job ends when it is stopped, refused or cannot speak, and what `status` and the report then say."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import MPISEQ, error_of, mpiseq, reads_of


@pytest.fixture
def gated(tmp_path):
    """A job on two files, of which the second waits until there is a file `open`."""
    (tmp_path / "first").write_text("goes at once\n")
    (tmp_path / "second").write_text("wait\n")
    wait = f"""sh -c 'while grep -q wait "$1" && [ ! -e {tmp_path}/open ]; do sleep .05; done' sh {{input}}"""
    files = [tmp_path / "first", tmp_path / "second"]
    return ["map", *map(str, files), "--command", wait, "--threads", "1", "-o", str(tmp_path / "out")]


def await_first(tmp_path, job=None):
    jobs.wait_for(lambda: jobs.finished_tasks(tmp_path / "out", "map"), job)


def status_of(out):
    done = subprocess.run([*MPISEQ, "status", out, "--json"], capture_output=True, env=jobs.environment())
    return json.loads(done.stdout)


@pytest.mark.parametrize("ranks", ["", "-n 2"])
@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", ">/dev/full 2>&1", "2>&1 | true"])
def test_a_job_needs_nobody_to_read_its_messages(gated, redirection, ranks, tmp_path):
    (tmp_path / "open").touch()
    shell = ["bash", "-o", "pipefail", "-c", f'"$@" {ranks} {redirection}', "bash"]
    assert subprocess.run([*shell, *MPISEQ, *gated], env=jobs.environment()).returncode == 0
    assert status_of(tmp_path / "out")["state"] == "complete"


@pytest.mark.parametrize("ranks", [[], ["-n", "2"]])
@pytest.mark.parametrize(("before", "state"), [("", "stopped"), ("trap '' HUP;", "complete")])
def test_a_closed_terminal_stops_a_job_unless_it_is_to_outlive_that(gated, before, state, ranks, tmp_path):
    master, terminal = pty.openpty()
    shell = ["setsid", "--ctty", "env", "--default-signal=HUP", "sh", "-c", f'{before} exec "$@"', "sh"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen([*shell, *MPISEQ, *gated, *ranks], env=jobs.environment(), **streams) as job:
        try:
            os.close(terminal)
            await_first(tmp_path)
            os.close(master)
            if state == "complete":
                (tmp_path / "open").touch()
            assert job.wait(jobs.TIMEOUT) == (0 if state == "complete" else 75)
        finally:
            job.kill()
    view = status_of(tmp_path / "out")
    assert view["state"] == state and (state == "complete" or "the terminal closed" in view["detail"])


def test_ctrl_c_is_named_and_leaves_a_report_of_what_is_done(gated, tmp_path):
    with jobs.running(*gated, "-n", 2) as job:
        await_first(tmp_path, job)
        job.send_signal(signal.SIGINT)
        said = job.communicate(timeout=jobs.TIMEOUT)[1]
    report = (tmp_path / "out" / "report.html").read_text()
    for text in (said, status_of(tmp_path / "out")["detail"], report):
        assert "Ctrl-C" in text and "SIGUSR1" not in text
    assert ">Stopped<" in report and "first.out" in report and "1 unfinished" in report


@pytest.mark.parametrize(
    ("ranks", "victim"), [([], "root"), (["-n", 1, "--relaunches", 0], "root"), (["-n", 1], "-n")]
)
def test_a_killed_job_is_not_running_and_leaves_no_child(gated, ranks, victim, tmp_path):
    out = tmp_path / "out"
    with jobs.running(*gated, *ranks) as job:
        await_first(tmp_path, job)
        root = json.loads((out / "logs" / "status.json").read_text())["root_pid"]
        jobs.wait_for(lambda: len(jobs.descendants(root)) > 1, job)
        children = [root, *jobs.descendants(root)]
        assert status_of(out)["state"] == "running"
        os.kill(root if victim == "root" else job.pid, signal.SIGKILL)
        job.wait(jobs.TIMEOUT)
    jobs.wait_for(lambda: not any(map(jobs.is_alive, children)))
    view = status_of(out)
    is_given_up = "--relaunches" in ranks
    assert (view["state"], view["final"]) == ("failed" if is_given_up else "lost", True)
    if is_given_up:  # No rank was left to write it.
        assert "lost a rank" in (out / "report.html").read_text()
    else:
        mpiseq("delete", out)
        assert status_of(out)["state"] == "stopped"


def test_a_refused_call_leaves_the_state_and_the_report(gated, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "open").touch()
    mpiseq(*gated)
    report = (out / "report.html").read_bytes()
    for wrong, status in (["--suffix", ".x", "-n", 2], 2), (["--command", "no-such-program", "--restart"], 1):
        message = error_of(*gated, *wrong, status=status)
        view = status_of(out)
        assert view["state"] == "complete" and view["refused_call"] == message.strip()
        assert (out / "report.html").read_bytes() == report


def test_a_slip_does_not_let_a_later_call_discard_work(small, tmp_path):
    call = ["run", "-r", small / "ref.fa", "--sample", "S", "-o", tmp_path, "--retries", 0]
    call += ["--caller", "command", "--caller-command", "false {bam} {vcf}"]
    reads, cuts = ["-1", small / "reads_1.fq.gz"], ["--chunk-bases", "200k"]
    assert "exited with status 1" in error_of(*call, *reads, *cuts)
    report = (tmp_path / "report.html").read_text()
    assert ">Failed<" in report and "exited with status 1" in report and "Variant calling" in report
    aligned = jobs.finished_tasks(tmp_path, "align")
    assert "typo.fq" in error_of(*call, "-1", "typo.fq", *cuts)
    assert "--chunk-bases was" in error_of(*call, *reads, status=2)
    assert "size of the FASTQ" in error_of(*call, "-1", small / "reads_2.fq.gz", *cuts, status=2)
    assert jobs.finished_tasks(tmp_path, "align") == aligned > 1


def test_restart_says_what_it_removes_and_spares_other_samples(small, tmp_path):
    call = ["align", *reads_of(small)[:4], "-o", tmp_path]
    for sample in "AB":
        mpiseq(*call, "--sample", sample)
    kept = (tmp_path / "A.bam").stat().st_mtime_ns
    said = mpiseq(*call, "--sample", "B", "--no-markdup", "--restart").stderr
    assert "removed the outputs of B: " in said and "B.markdup.txt" in said and "does not name: A." in said
    assert (tmp_path / "A.markdup.txt").exists() and not (tmp_path / "B.markdup.txt").exists()
    mpiseq(*call, "--sample", "A")
    assert list(jobs.run_json(tmp_path)["samples"]) == ["A"]
    empty_pipe = ["bash", "-c", '"$@" -1 <(true)', "-"]
    assert "no reads" in error_of(*call[:3], *call[5:], "--sample", "A", "--restart", launcher=empty_pipe)
    assert (tmp_path / "A.bam").stat().st_mtime_ns == kept


def test_restarting_one_file_with_another_command_keeps_the_others_known(tmp_path):
    def call(command, *files, **options):
        return mpiseq("map", *files, "--command", command, "-o", "out", cwd=tmp_path, **options).stderr

    for name in "ab":
        (tmp_path / name).write_text("one\n")
    call("cat", "a", "b")
    kept = (tmp_path / "out" / "b.out").stat().st_mtime_ns
    call("rev", "typo", "--restart", status=1)
    call("{shared}/typo", "b", "--shared", "a", "--restart", status=1)
    call("rev", "a", "--restart")
    assert "another --command" in call("rev", "a", "b", status=2)
    call("cat", "a", "--restart")
    call("cat", "a", "b")
    assert (tmp_path / "out" / "b.out").stat().st_mtime_ns == kept


def test_piped_text_reaches_the_ranks(small, tmp_path):
    pipes = (
        f'--samples <(printf "sample,fastq_1\\nS,{small}/reads_1.fq.gz\\n") --targets <(echo chr2 0 5000) '
        "--ploidy-map <(echo chr2 0 5000 1) --exclude <(echo chr2 0 10)"
    )
    mpiseq(
        "run", "-r", small / "ref.fa", "-o", tmp_path, "-n", 2, launcher=["bash", "-c", f'"$@" {pipes}', "-"]
    )
    calls = [line.split("\t") for line in jobs.variant_lines(tmp_path)]
    assert calls and all(call[0] == "chr2" and call[9].startswith("1:") for call in calls)

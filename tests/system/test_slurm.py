"""submit, status and delete on a real Slurm."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from mpiseq.engine.monitoring.status import read_status
from tests.helpers import jobs
from tests.helpers import slurm as fixtures
from tests.helpers.jobs import CUTS, MPICH, OPEN_MPI, ROOT, reads_of, result
from tests.helpers.support import require

slurm, cluster = fixtures.slurm, fixtures.cluster

SIZE = ("-n", 2, "-c", 1)


@pytest.fixture
def expected(small, finished_run):
    return result(finished_run(small, *CUTS))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def submit(slurm, small, expected, out):
    """The reference has its index, from the expected run."""

    def submit(*options, job=()):
        words = ["run", *reads_of(small), *CUTS, "-o", out, *job]
        return slurm.mpiseq("submit", *SIZE, *options, "--", *words).stdout.strip()

    return submit


@pytest.fixture
def gated(tmp_path):
    """Options for a job that cannot finish calling."""
    return ["--caller", "command", "--caller-command", "sh -c 'sleep 200' {bam} {reference} {bed} {vcf}"]


def state_of(slurm, out, *options, status):
    return json.loads(slurm.mpiseq("status", out, "--json", *options, status=status).stdout)


def wait_for_start(stage, out, times=1):
    jobs.wait_for(lambda: jobs.log_of(out).count(f"{stage}: started") >= times)


@pytest.mark.parametrize(("mpi", "plugin"), [(MPICH, "pmi2"), (OPEN_MPI, "pmix")], ids=["MPICH", "Open MPI"])
def test_srun_gives_one_world(slurm, mpi, plugin):
    if mpi:
        require("mpiexec.openmpi")
    program = (
        "from mpiseq.engine.library import initialise; mpi = initialise(); "
        "print(mpi.COMM_WORLD.allreduce(1)); mpi.Finalize()"
    )
    sizes = slurm.run("srun", f"--mpi={plugin}", "-n3", sys.executable, "-c", program, env=mpi)
    assert sizes.split() == ["3"] * 3


def test_alignments_are_called_and_then_joined(slurm, real_set, tmp_path):
    folder = real_set("ceu-denovo")
    calling = "call", *sorted(folder.glob("*.bam")), "--caller", "haplotype", "--gvcf"
    gvcfs = [tmp_path / f"call/{path.stem}.g.vcf.gz" for path in sorted(folder.glob("*.bam"))]
    for words in calling, ("joint", *gvcfs):
        slurm.mpiseq("submit", "--", *words, "-r", folder / "ref.fa", "-o", tmp_path / words[0])
        state_of(slurm, tmp_path / words[0], "--wait", status=0)
    assert jobs.run_json(tmp_path / "joint")["cohort"]["members"] == ["NA12878", "NA12891", "NA12892"]


def test_the_index_is_built_first_and_text_stays_text(slurm, small, expected, tmp_path):
    folder = tmp_path / """it's "100%j" $(touch x) #1"""
    folder.mkdir()
    reference = shutil.copy(small / "ref.fa", folder / "new\r\nline\\.fa")
    comment = """a "b" 'c' \\ $d #e"""
    words = ["run", *reads_of(small, reference), *CUTS, "-o", "out"]

    dry = slurm.mpiseq("submit", "--dry-run", "--", *words, cwd=folder)
    assert dry.stdout.count("#!/bin/bash") == 2 and "#SBATCH --partition=short\n" in dry.stdout
    assert "Estimated core-hours" in dry.stderr and "Estimated disk" in dry.stderr
    assert "Modelled time" in dry.stderr
    assert list(folder.iterdir()) == [reference] and not slurm.run("squeue", "--noheader")

    options = [*SIZE, "-A", "lab", f"--sbatch=--comment={comment}", "--sbatch=--hold"]
    job = slurm.mpiseq("submit", *options, "--", *words, cwd=folder).stdout.strip()
    out = folder / "out"
    index_job, last = (queued["id"] for queued in state_of(slurm, out, status=3)["slurm_jobs"])
    assert last == job and slurm.field(job, "Dependency").startswith(f"afterok:{index_job}")
    assert (slurm.field(job, "Comment"), slurm.field(job, "Account")) == (comment, "lab")
    assert "is queued" in slurm.mpiseq("submit", "--", *words, cwd=folder, status=2).stderr

    slurm.run("scontrol", "release", f"{index_job},{job}")
    assert len(state_of(slurm, out, "--wait", status=0)["hosts"]) == 2
    assert result(out) == expected
    assert "Index built" in (out / "logs" / f"slurm-{index_job}.log").read_text()
    slurm.wait_for(job, "COMPLETED")
    assert slurm.mpiseq("submit", "--dry-run", "--", *words, cwd=folder).stdout.count("#!/bin/bash") == 1


def test_a_requeued_job_resumes_and_finishes(slurm, submit, expected, out):
    job = submit(job=["--restart"])
    jobs.wait_for(lambda: jobs.finished_tasks(out, "align") >= 2)
    root = read_status(out).root_pid
    os.kill(root, signal.SIGSTOP)  # Or the job might finish before the requeue arrives.
    with jobs.running("status", out, "--wait", launcher=slurm.enter) as waiting:
        slurm.run("scontrol", "requeue", job)
        os.kill(root, signal.SIGCONT)
        slurm.wait_for(job, "PENDING")
        assert state_of(slurm, out, status=3)["state"] == "queued"
        assert jobs.has_no_result(out) and waiting.poll() is None
        checkpoint = (out / "checkpoint.jsonl").read_bytes()
        slurm.hasten(job)
        assert waiting.wait(jobs.TIMEOUT) == 0
    assert result(out) == expected
    assert (out / "checkpoint.jsonl").read_bytes().startswith(checkpoint)
    assert slurm.field(job, "RestartCnt") == "1"


@pytest.mark.parametrize(("options", "notice"), [((), "USR1"), (("--preemptible",), "TERM")])
def test_notice_requeues_a_bounded_number_of_times(slurm, submit, gated, out, options, notice):
    job = submit("--requeues", 1, *options, job=gated)
    wait_for_start("call", out)
    slurm.run("scancel", "--batch", f"--signal={notice}", job)
    slurm.hasten(job)
    wait_for_start("call", out, times=2)
    slurm.run("scancel", "--batch", f"--signal={notice}", job)
    state_of(slurm, out, "--wait", status=75)
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("FAILED", "1")


def test_a_stop_without_notice_does_not_requeue(slurm, submit, gated, out):
    """To the script, this is the same as a full disk."""
    job = submit("--preemptible", job=gated)
    wait_for_start("call", out)
    os.kill(read_status(out).root_pid, signal.SIGUSR1)
    state_of(slurm, out, "--wait", status=75)
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("FAILED", "0")


def test_delete_cancels_for_good(slurm, submit, gated, out):
    job = submit("--preemptible", job=gated)
    wait_for_start("call", out)
    assert state_of(slurm, out, status=4)["slurm_jobs"][0]["id"] == job
    copy = shutil.copytree(
        out / "logs", out.with_name("copy") / "logs", ignore=lambda *_: [".reserve"]
    ).parent
    assert "Cancelled" not in slurm.mpiseq("delete", copy).stdout

    assert f"Cancelled Slurm job {job}" in slurm.mpiseq("delete", out).stdout
    assert slurm.field(job, "State") == "CANCELLED" and not (out / "work").exists()
    state_of(slurm, out, status=75)


def test_bad_input_does_not_requeue_and_is_logged(slurm, small, expected, tmp_path):
    out = tmp_path / "back\\slash\n#SBATCH --hold"
    (tmp_path / "bad.fq").write_text("@r\nACGT\n+\nII\n")
    words = ["run", "-r", small / "ref.fa", "-1", tmp_path / "bad.fq", "-o", out]
    job = slurm.mpiseq("submit", "--preemptible", "--", *words).stdout.strip()
    assert "bad.fq" in state_of(slurm, out, "--wait", status=1)["detail"]
    slurm.wait_for(job, "FAILED")
    assert "bad.fq" in (out / "logs" / f"slurm-{job}.log").read_text()


def test_a_failed_index_job_ends_the_wait(slurm, small, tmp_path, out):
    # The second contig of this name lies deeper than `submit` looks.
    (tmp_path / "ref.fa").write_text(">a\n" + "ACGT\n" * 2_000_000 + ">a\nACGT\n")
    slurm.mpiseq("submit", "--", "run", *reads_of(small, tmp_path / "ref.fa"), "-o", out)
    assert "could not start" in state_of(slurm, out, "--wait", status=1)["detail"]


@pytest.mark.parametrize(
    ("options", "job", "status", "message"),
    [
        ((), ("--no-such-option",), 2, "--no-such-option"),
        ((), ("--known-sites", "absent.vcf"), 1, "absent.vcf"),
        (("-p", "closed"), (), 2, "These do: long, short"),
        (("-N", 2), (), 1, "no partition fits"),
        (("--sbatch=--job-name=x",), (), 2, "--job-name"),
        (("-A", "a\nb"), (), 2, "cannot hold"),
    ],
)
def test_a_wrong_call_queues_nothing(slurm, small, out, options, job, status, message):
    words = ["run", *reads_of(small), "-o", out, *job]
    assert message in slurm.mpiseq("submit", *options, "--", *words, status=status).stderr
    assert not out.exists() and not slurm.run("squeue", "--noheader")


@pytest.mark.parametrize("name", ["genome", "exome"])
def test_the_example_scripts_run(slurm, small, expected, tmp_path, out, name):
    contig = (small / "ref.fa").read_text().split(maxsplit=1)[0][1:]
    (tmp_path / "targets.bed").write_text(f"{contig}\t0\t20000\n")
    files = [small / name for name in ("ref.fa", "reads_1.fq.gz", "reads_2.fq.gz")]
    files += [tmp_path / "targets.bed"] * (name == "exome")
    size = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1", "--mem=2G", f"--chdir={tmp_path}"]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    job = slurm.run("sbatch", "--parsable", *size, ROOT / "slurm" / f"{name}.sbatch", *files, out, env=path)
    slurm.wait_for(job, "COMPLETED", "FAILED")
    state_of(slurm, out, status=0)
    assert jobs.variant_lines(out, "reads")

"""Running mpiseq as its users do, and reading what it leaves."""

import contextlib
import gzip
import hashlib
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pysam

from benchmarks.processes import descendants, is_alive, ranks_under  # noqa: F401
from mpiseq.cli import parse_arguments
from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.formats.bam.sam import bam_header_size
from tests.helpers import forking
from tests.helpers.support import require

MPISEQ = [sys.executable, "-m", "mpiseq"]
ROOT = Path(__file__).parents[2]
TIMEOUT = 300

# Small enough for at least 20 chunks, 20 regions and many runs on the sets with 2 million bases or more.
FINE_CUTS = ["--chunk-bases", "100k", "--region-size", "5k", "--memory", "4M"]
# The same on the fixture `excerpt`.
EXCERPT_CUTS = ["--chunk-bases", "50k", "--region-size", "2k", "--memory", "4M"]
# 15 chunks, 14 regions and several runs on the fixture `small`.
CUTS = ("--chunk-bases", "100k", "--region-size", "4k", "--memory", "4M")

MPICH, OPEN_MPI = {}, {"MPI4PY_LIBMPI": "libmpi.so.40", "OMPI_MCA_pml": "ob1"}


def mpich(ranks):
    return [require(str(Path(sys.executable).with_name("mpiexec.hydra"))), "-n", str(ranks)]


def open_mpi(ranks):
    flags = ["--allow-run-as-root", "--oversubscribe", "--quiet", "--mca", "pml", "ob1"]
    return [require("mpiexec.openmpi"), *flags, "-n", str(ranks)]


def environment(**extra):
    return {**os.environ, "PYTHONPATH": str(ROOT), **extra}


def mpiseq(*arguments, launcher=(), status=0, env=None, **options):
    """Run to the end, and check the exit status."""
    words = list(map(str, arguments))
    done = forking.run(launcher, MPISEQ, words, timeout=TIMEOUT, env=environment(**env or {}), **options)
    # A launcher may report its own killing of the other ranks instead of the failure.
    assert done.returncode == status or (launcher and status and done.returncode), done.stdout + done.stderr
    return done


def error_of(*arguments, status=1, **options):
    """The one message that a failing job must end with."""
    stderr = mpiseq(*arguments, status=status, **options).stderr
    assert stderr.count("mpiseq: error:") == 1, stderr
    assert "Traceback" not in stderr
    return stderr.partition("mpiseq: error: ")[2]


@contextlib.contextmanager
def running(*arguments, launcher=(), env=None):
    command = [*launcher, *MPISEQ, *map(str, arguments)]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(**env or {}), **options) as job:
        try:
            yield job
        finally:
            for pid in [job.pid, *descendants(job.pid)] if job.poll() is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, 9)


def ranks_of(job):
    return ranks_under(job.pid)


def index_segments(pid):
    """The inodes of the shared bwa-mem3 indexes that a process maps."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "/memfd:mpiseq-" in line}


def wait_for(condition, job=None):
    deadline = time.monotonic() + TIMEOUT
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline
        assert job is None or job.poll() is None, job.stderr.read()
        time.sleep(0.002 + 3 * (time.thread_time() - began))  # Looking must not take the job's core.


def log_of(out):
    path = out / "logs" / "mpiseq.log"
    return path.read_text() if path.exists() else ""


def finished_tasks(out, stage):
    """How many."""
    path = out / FILE_NAME
    return Ledger(path).task_counts()[stage] if path.exists() else 0


def reads_of(folder, reference=None):
    """The arguments for one of the real sets."""
    mates = ["-1", folder / "reads_1.fq.gz", "-2", folder / "reads_2.fq.gz"]
    single = ["-1", folder / "reads.fq.gz"]
    return ["-r", reference or folder / "ref.fa", *(single if single[1].exists() else mates), "--sample", "S"]


def with_other(words, flag, value):
    """The same call with another value for one flag."""
    place = list(words).index(flag) + 1
    return [*words[:place], value, *words[place + 1 :]]


def run_json(out):
    return json.loads((out / "run.json").read_text())


def traffic(out, *steps):
    """Bytes by route, over all hosts, in these steps or in all."""
    moved = run_json(out)["traffic"]
    return sum(
        (Counter(routes) for step in steps or moved for routes in moved.get(step, {}).values()), Counter()
    )


def records_of(path):
    with pysam.AlignmentFile(path, check_sq=False) as bam:
        return list(bam)


def records_digest(out, sample="S"):
    with gzip.open(out / f"{sample}.bam") as bam:
        content = bam.read()
    return hashlib.sha256(content[bam_header_size(content) :]).hexdigest()


def variant_lines(out, sample="S", suffix=".vcf.gz"):
    with gzip.open(out / f"{sample}{suffix}", "rt") as vcf:
        return [line for line in vcf if not line.startswith("#")]


def result(out, sample="S"):
    """All that must be the same every time."""
    metrics = out / f"{sample}.markdup.txt"
    return records_digest(out, sample), variant_lines(out, sample), metrics.exists() and metrics.read_text()


def has_no_result(out):
    report = out / "report.html"
    assert not report.exists() or ">Complete<" not in report.read_text()
    return not [
        path for path in out.glob("[!.]*") if path.name not in (FILE_NAME, "logs", "work", report.name)
    ]


def picard(*arguments):
    done = subprocess.run(
        [require("PicardCommandLine"), *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_valid_bam(bam, reference=None):
    """With a reference, NM is checked too."""
    check_nm = ["-R", reference] if reference else []
    assert "No errors found" in picard("ValidateSamFile", "-I", bam, *check_nm, "-MODE", "SUMMARY")


def in_process(*words):
    """The exit status of a command that starts no rank. An error is raised, and not printed."""
    arguments = parse_arguments(list(map(str, words)))
    return arguments.main(arguments)

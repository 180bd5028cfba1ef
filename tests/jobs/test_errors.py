"""A job that cannot succeed ends with one message, and with no output under a final name."""

import gzip
import os

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import error_of, reads_of
from tests.helpers.support import require


@pytest.fixture(scope="module")
def mates(small):
    return [gzip.decompress((small / f"reads_{mate}.fq.gz").read_bytes()).splitlines(True) for mate in (1, 2)]


def truncated_gzip(lines):
    return gzip.compress(b"".join(lines), 1)[:-2000]


def short_quality(lines):
    return b"".join([*lines[:12_003], lines[12_003][1:], *lines[12_004:]])


def bad_base(lines):
    return b"".join([*lines[:12_001], b"7" + lines[12_001][1:], *lines[12_002:]])


def drift(lines):
    return b"".join([*lines[:-8], *lines[-4:], *lines[-8:-4]])


@pytest.mark.parametrize(
    ("spoil", "expected", "launcher"),
    [
        (truncated_gzip, "bad.fq is truncated or damaged after record", jobs.mpich),
        (short_quality, "bad.fq, record 3001: its quality line", jobs.open_mpi),
        (bad_base, "bad.fq, record 3001: its sequence holds", jobs.open_mpi),
        (lambda lines: b"".join(lines[:-4]), "bad.fq ends after record 4999", jobs.mpich),
        (drift, "bad.fq, record 4999: ", jobs.mpich),
        (lambda lines: b"", "bad.fq ends after record 0", jobs.mpich),
    ],
)
def test_bad_reads(spoil, expected, launcher, small, mates, tmp_path):
    (tmp_path / "bad.fq").write_bytes(spoil(mates[1]))
    reads = jobs.with_other(reads_of(small), "-2", tmp_path / "bad.fq")
    arguments = [*reads, "--chunk-bases", "100k", "-o", tmp_path / "out"]
    assert expected in error_of("run", *arguments, launcher=launcher(3))
    assert jobs.has_no_result(tmp_path / "out")


def test_bad_paths(small, tmp_path):
    arguments = ["run", *reads_of(small), "-o", tmp_path / "out"]
    assert "same file" in error_of(*jobs.with_other(arguments, "-2", small / "reads_1.fq.gz"))
    assert "cannot read absent.fq" in error_of(*jobs.with_other(arguments, "-2", "absent.fq"), "-n", 2)
    assert "absent.fa" in error_of(*jobs.with_other(arguments, "-r", "absent.fa"))
    (tmp_path / "file").touch()
    assert "as the output folder" in error_of(*arguments, "-o", tmp_path / "file")


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--memory", "256"], "give a unit"), (["-n", "2"], "Leave it out under mpirun")],
)
def test_a_wrong_call_is_told_once_under_a_launcher(options, expected, small, tmp_path):
    assert expected in error_of(
        "run", *reads_of(small), "-o", tmp_path, *options, status=2, launcher=jobs.mpich(2)
    )


def test_a_launcher_of_another_mpi_is_refused(small, tmp_path):
    require("mpiexec.openmpi")
    arguments = ["run", *reads_of(small), "-o", tmp_path / "out"]
    message = error_of(*arguments, status=2, launcher=jobs.mpich(3), env={"MPI4PY_LIBMPI": "libmpi.so.40"})
    assert "does not match the MPI library, Open MPI" in message
    assert not (tmp_path / "out").exists()


def test_n_starts_open_mpi_unbound(small, tmp_path):
    require("mpiexec.openmpi")
    jobs.mpiseq("run", *reads_of(small), "-o", tmp_path, "-n", 1, env={"MPI4PY_LIBMPI": "libmpi.so.40"})
    run = jobs.run_json(tmp_path)
    assert run["versions"]["mpi"].startswith("Open MPI")
    assert run["threads"] >= min(2, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("; echo 'out of cheese' >&2; exit 3", "exited with status 3"),
        ("| sed '$d'", "dropped reads"),
        ("| head -c -200", "bwa-mem"),
        ("| sed '1s/LN:/LN:1/'", "another reference's contigs"),
    ],
)
def test_a_faulty_aligner_is_caught(fault, expected, small, tmp_path):
    bwa = tmp_path / "bwa"
    real = require("bwa")
    bwa.write_text(f'#!/bin/sh\n[ "$1" = mem ] || exec {real} "$@"\n{real} "$@" {fault}\n')
    bwa.chmod(0o755)
    arguments = [
        *reads_of(small),
        "-o",
        tmp_path / "out",
        "--aligner",
        "bwa-mem",
        "--chunk-bases",
        "100k",
    ]
    message = error_of("run", *arguments, "-n", 2, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert expected in message and "align task 0." in message and "on rank" in message
    assert jobs.has_no_result(tmp_path / "out")

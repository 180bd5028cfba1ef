"""Jobs on a processor without AVX2, which QEMU plays."""

import platform

import pytest

from tests.helpers import jobs
from tests.helpers.jobs import MPISEQ, error_of, mpiseq
from tests.helpers.support import require


@pytest.fixture
def old():
    if platform.machine() != "x86_64":
        pytest.skip("only x86 processors may lack AVX2")
    return [require("qemu-x86_64"), "-cpu", "IvyBridge,-x2apic,-tsc-deadline"]


@pytest.fixture
def job(small, tmp_path):
    require("bwa")
    bases = "".join((small / "ref.fa").read_text().split(">")[1].split()[1:])[:3000]
    (tmp_path / "ref.fa").write_text(f">a\n{bases}\n")
    person = bases[:1500] + "ACGT"["CGTA".index(bases[1500])] + bases[1501:]
    reads = (f"@r{at}\n{person[at : at + 100]}\n+\n{'I' * 100}\n" for at in range(1300, 1600, 5))
    (tmp_path / "r.fq").write_text("".join(reads))
    return [
        "run",
        "-r",
        tmp_path / "ref.fa",
        "-1",
        tmp_path / "r.fq",
        "--sample",
        "S",
        "-o",
        tmp_path / "out",
    ]


def test_one_old_host_stops_the_default_aligner_and_the_advice_works(old, job, tmp_path):
    one_old_rank = [*jobs.mpich(1), *MPISEQ, *map(str, job), ":", "-n", "1", *old]
    error = error_of(*job, launcher=one_old_rank)
    assert "lacks AVX2" in error and "--aligner bwa-mem" in error
    assert not list(tmp_path.glob("ref.fa.mpiseq/*/bwa*"))

    mpiseq(*job, "--aligner", "bwa-mem", launcher=old)
    assert [line.split()[1] for line in jobs.variant_lines(tmp_path / "out")] == ["1501"]


def test_a_library_that_does_not_load_stops_only_the_default_aligner(job, tmp_path):
    """As on a node whose glibc is older than that of the host that installed it."""
    (tmp_path / "bwa_mem3.py").write_text('raise ImportError("version `GLIBC_2.28\' not found")')
    env = {"PYTHONPATH": f"{tmp_path}:{jobs.ROOT}"}
    error = error_of(*job, "--dry-run", env=env)
    assert "GLIBC_2.28' not found" in error and "--aligner bwa-mem" in error
    report = mpiseq("doctor", env=env, status=1).stdout
    assert "problem  bwa-mem3" in report and "--aligner bwa-mem" in report
    assert "note     bwa-mem3" in mpiseq("doctor", "--aligner", "bwa-mem", env=env).stdout
    mpiseq(*job, "--aligner", "bwa-mem", env=env)

"""`mpiseq call` gives the lines of `run --bam --no-markdup`."""

import gzip
import shutil
import subprocess
import sys

import pysam
import pytest

from tests.helpers import long_records as fixtures
from tests.helpers.jobs import TIMEOUT, environment, error_of, mpiseq, run_json, variant_lines

spliced = fixtures.spliced


def text_of(out, pattern):
    (path,) = out.glob(pattern)
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def test_a_marked_bam_killed_and_resumed_on_other_ranks(real_set, tmp_path):
    """With several read groups, and a cap that leaves reads out."""
    folder = real_set("na12878-lanes")
    bam, run, out = folder / "steps/markdup.bam", tmp_path / "run", tmp_path / "call"
    how = ["-r", folder / "ref.fa", "--caller", "haplotype", "--gvcf", "--targets", folder / "confident.bed"]
    how += ["--max-depth", 10, "--threads", 1]
    mpiseq("run", *how, "--bam", bam, "--no-markdup", "-o", run)
    call = ["call", *map(str, how), str(bam), "--region-size", "50k", "-o", str(out)]
    dying = [sys.executable, "-m", "tests.helpers.dying", *call]
    assert subprocess.run(dying, env=environment(DIE_AT="14"), timeout=TIMEOUT).returncode == -9
    mpiseq(*call, "-n", 2)
    assert 0 < run_json(out)["stages"]["call"]["tasks"] < 8 and "scan" not in run_json(out)["stages"]
    for pattern in "*.g.vcf.gz", "*[!f].stats.txt", "*.vcf.stats.txt":
        assert text_of(out, pattern) == text_of(run, pattern)
    ((ours,), (theirs,)) = (run_json(at)["samples"].values() for at in (out, run))
    for figure in "variants", "targets", "coverage", "qualities":
        assert ours[figure] == theirs[figure]
    assert not list(out.glob("*.bam"))
    assert "Use another OUT" in error_of("call", *how, *run.glob("*.bam"), "-o", run, "--update", status=2)


def test_a_sheet_of_a_bam_and_a_cram_with_long_records(spliced, tmp_path):
    reference, rows = spliced / "ref.fa", "Sample;Sex;BAM\nb;XX;in.bam\nc;NA;in.cram\n"
    pysam.sort("--write-index", "-o", str(tmp_path / "in.bam"), str(spliced / "in.bam"))
    pysam.sort(
        "--write-index",
        "--reference",
        str(reference),
        "-o",
        str(tmp_path / "in.cram"),
        str(spliced / "in.bam"),
    )
    (tmp_path / "sheet.csv").write_text(rows)
    how = ["-r", reference, "--max-depth", 10, "--ploidy", 1, "--threads", 1]
    mpiseq("run", *how, "--bam", spliced / "in.bam", "--no-markdup", "-o", tmp_path / "run")
    mpiseq("call", *how, "--samples", tmp_path / "sheet.csv", "--region-size", "2k", "-o", tmp_path / "call")
    assert len(expected := variant_lines(tmp_path / "run")) > 500
    assert variant_lines(tmp_path / "call", "b") == variant_lines(tmp_path / "call", "c") == expected


@pytest.fixture
def trio(data, tmp_path):
    return shutil.copytree(data / "ceu-denovo", tmp_path / "trio", copy_function=shutil.copyfile)


def test_a_stale_index_fails_only_its_sample_and_a_changed_file_is_updated(trio):
    trio.chmod(0o755)
    job = ["call", "-r", "ref.fa", "--caller", "haplotype", "NA12878.bam", "NA12891.bam", "-o", "out"]
    assert "'NA12878' is repeated" in error_of(*job[:6], _rewritten(trio, "again.bam"), *job[6:], cwd=trio)
    shutil.copyfile(trio / "again.bam", trio / "NA12878.bam")
    assert "NA12878.bam.bai is stale" in error_of(*job, cwd=trio)
    finished = (trio / "out/NA12891.vcf.gz").stat().st_mtime_ns
    pysam.index(str(trio / "NA12878.bam"))
    mpiseq(*job, cwd=trio)
    assert variant_lines(trio / "out", "NA12878")

    _rewritten(trio, "again.bam", "--subsample", "0.05")
    for suffix in "", ".bai":
        shutil.copyfile(trio / f"again.bam{suffix}", trio / f"NA12878.bam{suffix}")
    assert "Updating NA12878" in mpiseq(*job, "--update", cwd=trio).stderr
    assert run_json(trio / "out")["samples"]["NA12878"]["counts"]["reads"] < 20
    assert (trio / "out/NA12891.vcf.gz").stat().st_mtime_ns == finished


def _rewritten(trio, name, *options):
    pysam.view("-u", *options, "-o", str(trio / name), str(trio / "NA12878.bam"), catch_stdout=False)
    pysam.index(str(trio / name))
    return name

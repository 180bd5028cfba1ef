"""A job from a run folder and a file of options, and the manual's Snakemake rule."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pysam
import pytest

from tests.helpers.jobs import (
    MPISEQ,
    ROOT,
    TIMEOUT,
    environment,
    error_of,
    log_of,
    mpich,
    mpiseq,
    run_json,
    variant_lines,
)
from tests.helpers.support import require


@pytest.fixture
def folder(small, tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    shutil.copy(small / "ref.fa", folder)
    return folder


def test_the_ranks_get_a_run_folder_and_options_from_files_that_they_do_not_read(folder, small):
    for mate in 1, 2:
        with pysam.FastxFile(str(small / f"reads_{mate}.fq.gz")) as file:
            reads = list(file)
        for flow_cell, some in ("FCA", reads[:200]), ("FCB", reads[200:500]):
            (folder / flow_cell).mkdir(exist_ok=True)
            (folder / flow_cell / f"a_S1_L001_R{mate}_001.fastq").write_text(
                "".join(
                    f"@M:1:{flow_cell}:1:1:{x}:1\n{r.sequence}\n+\n{r.quality}\n" for x, r in enumerate(some)
                )
            )
    # Only the starting process has this standard input.
    text = 'reference = "ref.fa"\nfastq-dir = ["FCB", "FCA"]\nranks = 2\noptical-distance = 7\nthreads = 9'
    done = mpiseq("align", "--config", "-", "--threads", 1, "-o", "out", input=text, cwd=folder)
    assert done.stderr.count("Options of align from") == done.stderr.count("Found 1 sample") == 1
    assert "pairs from lane 1 of FCB" in log_of(folder / "out")
    run = run_json(folder / "out")
    assert (run["ranks"], run["threads"], run["options"]["optical_distance"]) == (2, 1, 7)
    origins = [run["origins"][key] for key in ("optical-distance", "threads", "cram")]
    assert origins == ["/proc/self/fd/0", "command line", "default"]
    with pysam.AlignmentFile(folder / "out/a.bam") as bam:
        groups = [read.get_tag("RG") for read in bam if not read.is_supplementary]
    assert (groups.count("a.FCA.1"), groups.count("a.FCB.1")) == (400, 600)


def test_ranks_of_the_users_launcher_must_agree_on_the_files(folder):
    (folder / "site.toml").write_text("ploidy = 1")
    words = ["run", "-r", "ref.fa", "-1", "a.fq", "-o", "out"]
    launcher = [*mpich(1), *MPISEQ, *words, ":", "-n", "1", "env", "MPISEQ_SITE_CONFIG=site.toml"]
    said = mpiseq(*words, launcher=launcher, status=2, cwd=folder).stderr
    assert said.count("differ from the first rank's, in ploidy") == 1


def test_each_host_that_lacks_the_file_says_so_once(folder):
    assert "no file" in error_of("run", "--config", "job.toml", launcher=mpich(2), cwd=folder)


def test_the_snakemake_rule_keeps_the_bam_through_a_failure_and_a_changed_parameter(folder, small):
    (rule,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/workflows.md").read_text(), re.DOTALL)
    (folder / "Snakefile").write_text(rule)
    (folder / "reads").mkdir()
    for mate in 1, 2:
        shutil.copy(small / f"reads_{mate}.fq.gz", folder / f"reads/S_{mate}.fq.gz")

    def snakemake(*words, status=0):
        done = subprocess.run(
            [require("snakemake"), "--cores", "1", "results/S.vcf.gz", *words],
            cwd=folder,
            env=environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}"),
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert done.returncode == status, done.stdout + done.stderr

    results, out = folder / "results", folder / "mpiseq/S"
    snakemake()
    first_calls, bam = variant_lines(results), (results / "S.bam").stat().st_ino
    snakemake("--config", "caller=typo", status=1)
    assert not (results / "S.bam").exists() and (out / "S.bam").exists()
    snakemake("--config", "caller=haplotype")
    assert [] != variant_lines(results) == variant_lines(out) != first_calls
    assert (results / "S.bam").stat().st_ino == bam and "align" not in run_json(out)["stages"]

"""The README's commands."""

import re
import shutil
import subprocess
import sys

import pysam

from tests.helpers.jobs import ROOT, environment


def test_the_readmes_commands_run_as_written(simulated, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    commands = "".join(blocks).replace("\\\n", "").splitlines()
    # A clone that is set up already, with the environment that runs this test.
    shutil.copytree(ROOT / "bin", tmp_path / "bin")
    (tmp_path / "bin" / "setup").write_text("#!/bin/sh\n")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    for name in "ref.fa", "reads_1.fq.gz", "reads_2.fq.gz":
        (tmp_path / name).write_bytes((simulated / name).read_bytes())
    (tmp_path / "run_folder").mkdir()
    for mate in 1, 2:
        (tmp_path / f"run_folder/A_S1_L001_R{mate}_001.fastq.gz").symlink_to(
            simulated / f"reads_{mate}.fq.gz"
        )

    printed = ""
    for command in commands:
        if not command.startswith("bin/test"):  # That is what runs this.
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=tmp_path,
                env=environment(),
                capture_output=True,
                text=True,
                timeout=900,
            )
            assert done.returncode == 0, command + done.stdout + done.stderr
            printed += done.stdout
    assert printed.count("precision 1.000") == 2
    for name in "out/NA12878.vcf.gz", "project/cohort.vcf.gz":
        with pysam.VariantFile(tmp_path / name) as vcf:
            assert len(list(vcf.fetch("chr1"))) > 50

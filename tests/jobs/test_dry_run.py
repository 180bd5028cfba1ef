"""`--dry-run` beside real jobs, and the warning of a real job that OUT is too small."""

import json
import re
import shutil

import pysam
import pytest

from mpiseq.errors import UsageError
from mpiseq.planning import input_sizes
from tests.helpers import dry_runs as fixtures
from tests.helpers import jobs

folder, dry = fixtures.folder, fixtures.dry


def test_it_takes_account_of_what_out_holds(dry, folder, simulated, finished_run):
    shutil.copytree(finished_run(simulated), "out")
    said = dry()
    assert "; finished" in said and "nothing" in said and "Time" not in said
    assert "for the job" in dry("--restart")
    said = dry("-o other", reads="--bam out/S.bam")
    assert "S: 1 read group" in said and "none is needed" in said

    checkpoint = folder / "out/checkpoint.jsonl"
    lines = checkpoint.read_text().splitlines(keepends=True)
    stages = [json.loads(line).get("done", [0, 0])[1] for line in lines]
    checkpoint.write_text("".join(lines[: stages.index("align") + 1]))
    said = dry()
    assert "done so far: align 33%" in said and "for what is left" in said
    checkpoint.write_text("".join(lines[: stages.index("gather")]))
    assert re.search(r"align 100%, duplicates 100%, sort 100%, call 100%", dry())
    checkpoint.unlink()
    with pytest.raises(UsageError, match="does not know it"):
        dry()


@pytest.mark.parametrize("form", ["bam,level=1", "bam,level=9", "cram,seqs_per_slice=1000"])
def test_alignments_are_sized_by_their_content(simulated, finished_run, folder, monkeypatch, capfd, form):
    bam = str(finished_run(simulated) / "S.bam")
    pysam.samtools.view("-T", "ref.fa", "--output-fmt", form, "-o", "aligned", bam, catch_stdout=False)
    with pysam.AlignmentFile(bam) as file:
        bases = sum(read.query_length for read in file if not read.flag & 0x900)
    capfd.readouterr()
    for sampled, error in (1 << 17, 0.1), (1 << 30, 0.001):
        monkeypatch.setattr(input_sizes, "_SAMPLED_BYTES", sampled)
        assert input_sizes.bases_in_alignments(folder / "aligned") == pytest.approx(bases, rel=error)
    assert not capfd.readouterr().err


def test_it_prints_once_under_a_launcher(folder):
    said = jobs.mpiseq("run", "--dry-run", *jobs.reads_of(folder), "-o", "out", launcher=jobs.mpich(2)).stdout
    assert said.count("Sample") == 1 and re.search(r"2 x \d+ \(ranks x threads\), 1 node", said)
    assert not (folder / "out").exists()


@pytest.mark.parametrize("command", [["run", "--caller", "haplotype"], ["align", "--unsorted"]])
def test_a_job_warns_of_a_small_disk_and_goes_on(folder, command):
    hook = "import shutil\nshutil.disk_usage = lambda path: shutil._ntuple_diskusage(10**6, 0, 10**6)\n"
    (folder / "sitecustomize.py").write_text(hook)
    environment = {"PYTHONPATH": f"{folder}:{jobs.ROOT}"}
    said = jobs.mpiseq(*command, "-r", "ref.fa", "-1", "reads_1.fq.gz", "-o", "out", env=environment).stderr
    assert said.index("whose file system has 1 MB free") < said.index("align: started")

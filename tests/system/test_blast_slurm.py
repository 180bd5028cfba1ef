"""Submitting `blast`, `map` and ElasticBLAST's files to a real Slurm."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.helpers import slurm as fixtures
from tests.helpers.blasting import search, serial, text_of
from tests.helpers.jobs import ROOT, run_json

slurm, cluster = fixtures.slurm, fixtures.cluster


@pytest.fixture
def job(blast_set):
    return ["blastp", blast_set / "queries.faa", blast_set / "proteins"]


@pytest.fixture
def config(job, tmp_path):
    path = tmp_path / "search.ini"
    path.write_text(
        "[cloud-provider]\ngcp-project = lab\n"
        "[cluster]\nnum-nodes = 1\nnum-cpus = 2\nuse-preemptible = yes\nlabels = owner=a,project=b\n"
        f"[blast]\nprogram = blastp\nqueries = {job[1]}\ndb = {job[2]}\nresults = {tmp_path}/found\n"
        "options = -outfmt '6 qseqid sseqid'\nbatch-len = 2000\nmem-limit = 5G\n"
    )
    return path


def directives(done):
    return dict(re.findall(r"^#SBATCH --([\w-]+)=(.*)", done.stdout, re.MULTILINE))


def test_a_submitted_search_is_a_serial_runs(slurm, job, tmp_path):
    options = "-outfmt '6 qseqid sseqid evalue'"
    words = ["-n", 2, "-c", 1, "--", *search(*job, tmp_path / "out", options)]
    assert "Estimated core-hours" in slurm.mpiseq("submit", "--dry-run", *words).stderr
    assert not (tmp_path / "out").exists()
    slurm.mpiseq("submit", *words)
    slurm.mpiseq("status", tmp_path / "out", "--wait")
    assert text_of(tmp_path / "out") == serial(*job, options)
    assert run_json(tmp_path / "out")["ranks"] == 2


def test_a_search_that_cannot_work_is_not_queued(slurm, job, tmp_path):
    refused = slurm.mpiseq("submit", "--", *search(*job[:2], "swissprot", tmp_path), status=1)
    assert "update_blastdb.pl --decompress swissprot" in refused.stderr
    assert not slurm.run("squeue", "--noheader")


def test_the_cluster_section_goes_to_slurm_and_flags_override_it(slurm, config):
    done = slurm.mpiseq("submit", "--cfg", config, "--dry-run")
    asked = directives(done)
    assert [asked[name] for name in ("nodes", "cpus-per-task", "mem")] == ["1", "2", "5120M"]
    assert "owner=a,project=b" in asked["comment"]
    assert "only a cloud needs: gcp-project" in done.stderr
    done = slurm.mpiseq("submit", "--cfg", config, "--dry-run", "-c", 1, "--mem", "2G", "--", "--merge")
    assert [directives(done)[name] for name in ("cpus-per-task", "mem")] == ["1", "2048M"]
    assert "--merge" in done.stdout

    config.write_text(config.read_text().replace("num-cpus = 2", "num-cpus = 64"))
    assert "num-cpus" in slurm.mpiseq("submit", "--cfg", config, status=1).stderr


def test_a_submitted_file_gives_elasticblasts_batches(slurm, job, config, tmp_path):
    slurm.mpiseq("submit", "--cfg", config)
    out = tmp_path / "found"
    slurm.mpiseq("status", out, "--wait")
    texts = [text_of(out, path) for path in sorted(out.glob("batch_00?-blastp-proteins.out.gz"))]
    assert len(texts) > 1
    assert b"".join(texts) == serial(*job, "-outfmt '6 qseqid sseqid'")


def test_a_map_gets_no_more_cores_than_files(slurm, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / "in" / name).write_text(name)
    words = ["--", "map", "--command", "tr a-z A-Z", "-o", tmp_path / "out", tmp_path / "in"]
    asked = directives(slurm.mpiseq("submit", "--dry-run", *words))
    assert int(asked["ntasks-per-node"]) * int(asked["cpus-per-task"]) == 2
    slurm.mpiseq("submit", *words)
    slurm.mpiseq("status", tmp_path / "out", "--wait")
    assert [(tmp_path / "out" / f"{name}.out").read_text() for name in "ab"] == ["A", "B"]


def test_the_script_to_copy_works(slurm, job, tmp_path):
    size = ["--nodes=1", "--cpus-per-task=2", f"--chdir={tmp_path}"]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = [ROOT / "slurm" / "blast.sbatch", *job, tmp_path / "out"]
    slurm.wait_for(slurm.run("sbatch", "--parsable", *size, *script, env=path), "COMPLETED", "FAILED")
    assert text_of(tmp_path / "out") == serial(*job)

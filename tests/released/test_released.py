"""What a release wrote still opens, resumes and finishes with that release's result."""

import gzip
import json
import shlex
import shutil
import tarfile
from pathlib import Path

import pysam
import pytest

from tests.helpers.jobs import mpiseq, run_json
from tests.helpers.support import require
from tests.released import make

RELEASE = Path(__file__).with_name("c838036")
PINNED = json.loads(RELEASE.with_suffix(".json").read_text())
JOBS = PINNED["jobs"]
ADDED = (".callable.bed.gz", ".targets.tsv", ".mosdepth.summary.txt", ".dist.txt")
"""The outputs that a sample has gained since."""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASE.with_suffix(".tar.xz")) as archive:
        archive.extractall(folder, filter="tar")
    return folder


def run_again(job, out, folder):
    if job in ("blast", "batches"):
        require("blastn")
    return mpiseq(*shlex.split(JOBS[job]["command"]), "--threads", 1, "-o", out, cwd=folder)


def content(path, reference):
    """Without the headers, which name versions."""
    if path.suffix in (".bam", ".cram"):
        with pysam.AlignmentFile(path, reference_filename=str(reference)) as records:
            return [record.to_string() for record in records]
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line for line in text.splitlines() if not line.startswith(b"#")]


def genotypes(gvcf):
    with pysam.VariantFile(gvcf) as records:
        return [(r.chrom, r.pos, r.alleles, sorted(r.samples[0]["GT"])) for r in records if r.qual]


def output_names(out):
    return sorted(name for sample in run_json(out)["samples"].values() for name in sample["outputs"])


def fields(value, path=()):
    """The way to every field of a JSON value."""
    if isinstance(value, dict):
        return {
            found for name, inner in value.items() for found in fields(inner, (*path, Path(name).name))
        } | {path}
    return {found for inner in value for found in fields(inner, path)} if isinstance(value, list) else {path}


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("job", "stage"), [(job, stage) for job in JOBS for stage in JOBS[job]["killed_in"]])
def test_a_killed_job_finishes_with_the_releases_result(job, stage, stored):
    out, expected = stored / f"{job}-in-{stage}", stored / job
    done = [json.loads(line).get("done") for line in (out / "checkpoint.jsonl").read_text().splitlines()]
    aligned = sum(key[1] == "align" for key in filter(None, done))
    index = times(stored / "ref.fa.mpiseq")

    run_again(job, out.name, stored)
    added = {name for name in output_names(out) if name.endswith(ADDED)}
    assert sorted({*output_names(out)} - added) == output_names(expected)
    # The haplotype caller has been revised since: the genotypes stay, and the rest is as in a new job.
    if job == "gvcf":
        run_again(job, "gvcf-anew", stored)
        assert genotypes(out / "S.g.vcf.gz") == genotypes(expected / "S.g.vcf.gz") != []
    for name in output_names(expected):
        is_revised = job == "gvcf" and ".vcf." in name
        if Path(name).suffix not in (".bai", ".crai", ".tbi"):
            same = (stored / "gvcf-anew" if is_revised else expected) / name
            assert content(out / name, stored / "ref.fa") == content(same, stored / "ref.fa"), name
    run = run_json(out)
    if job in ("run", "gvcf", "cohort", "bam", "align") and stage != "upload":
        assert all(
            s["checks"]["coverage"]["value"] == s["depth"]["mean"] > 0 for s in run["samples"].values()
        )
    chunks = sum(sample.get("chunks", 0) for sample in run["samples"].values())
    tasks = sum(run["stages"].get(name, {"tasks": 0})["tasks"] for name in ("align", "join"))
    # Reading a BAM has been revised since, to spell out the bases that are written as =.
    assert tasks == (chunks if job == "bam" else chunks - aligned)
    assert index.items() <= times(stored / "ref.fa.mpiseq").items()


@pytest.mark.parametrize("job", JOBS)
def test_a_finished_job_stays_finished(job, stored):
    out = shutil.copytree(stored / job, stored / f"{job}-again")
    kept = [*output_names(out), *["run.json", "report.html"] * (job != "map")]
    before = {name: (out / name).stat().st_mtime_ns for name in kept if (out / name).exists()}
    assert "complete" in mpiseq("status", out).stdout
    said = run_again(job, out.name, stored).stderr
    assert {name: (out / name).stat().st_mtime_ns for name in before} == before
    assert (
        job == "map" or "to do" in said
    )  # Its run.json names the inputs by whole paths, and they have moved.


@pytest.mark.parametrize("job", ["run", "gvcf", "bam", "chunks", "align", "unsorted", "blast", "map"])
def test_run_json_keeps_its_fields_and_options(job, stored):
    run_again(job, f"{job}-anew", stored)
    old, new = run_json(stored / job), run_json(stored / f"{job}-anew")
    # Which of these a stage has depends on how its time fell.
    assert {path for path in fields(old) - fields(new) if "cpu_accounts" not in path} == set()
    assert {name: new["options"][name] for name in old["options"]} == old["options"]


def test_a_finished_job_is_called_again_from_its_bam(stored):
    out = shutil.copytree(stored / "cohort", stored / "cohort-updated")
    before = {path: path.stat().st_mtime_ns for path in out.glob("*.bam*")}
    job = [
        *shlex.split(JOBS["cohort"]["command"]),
        "--caller",
        "haplotype",
        "--gvcf",
        "--threads",
        1,
        "--update",
    ]
    for name in out.name, "cohort-anew":
        mpiseq(*job, "-o", name, cwd=stored)
    assert before and {path: path.stat().st_mtime_ns for path in before} == before
    assert sorted(path.name for path in out.glob("*.gz")) == sorted(
        path.name for path in stored.glob("cohort-anew/*.gz")
    )
    for path in out.glob("*.gz"):
        assert content(path, None) == content(stored / "cohort-anew" / path.name, None)


def test_estimate_json_keeps_its_fields(stored):
    require("blastn")
    mpiseq(*shlex.split(make.BLAST), "--estimate", "--price-per-core-hour", 1, "-o", "anew", cwd=stored)
    old, new = (
        json.loads((stored / out / "estimate/estimate.json").read_text()) for out in ("estimated", "anew")
    )
    assert fields(old) <= fields(new)
    assert new["format_version"] == old["format_version"]


def test_every_command_and_option_remains_with_its_default():
    commands = make.options()
    for command, flags in PINNED["options"].items():
        for flag, old in flags.items():
            new = commands[command][flag]
            assert set(old["choices"]) <= set(new["choices"]), (command, flag)
            assert new["values"] == old["values"], (command, flag)
            # A switch is off until it is given, and split takes all the cores of the host.
            if old["values"] != 0 and (command, flag) != ("split", "--threads"):
                # One that has become repeatable has an empty list.
                given = str(new["default"]).replace("[]", "None"), str(old["default"]).replace("[]", "None")
                assert given[0] == given[1], (command, flag)

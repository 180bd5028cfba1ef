"""`mpiseq joint` and `--joint`, on real ranks."""

import gzip
import shutil
import signal
import subprocess
import sys

import pysam
import pytest

from benchmarks.cohort_accuracy import de_novo_scores, own_calls
from benchmarks.cohort_speed import simulate
from mpiseq.errors import MpiseqError
from mpiseq.simulation.genome import Stretch
from mpiseq.simulation.variants import haplotypes
from tests.helpers.jobs import environment, error_of, finished_tasks, in_process, mpiseq, run_json
from tests.helpers.support import flip_a_byte, require

COHORT = "cohort.vcf.gz"


def text_of(out):
    return gzip.decompress((out / COHORT).read_bytes()).decode()


def bcftools(*words):
    return subprocess.run([require("bcftools"), *words], check=True, capture_output=True, text=True)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """The words of a job on 150 simulated gVCFs, and its OUT."""
    folder = tmp_path_factory.mktemp("many")
    paths = simulate(folder, 150, 6000)
    (folder / "all.txt").write_text("".join(f"{path.name}\n" for path in paths))
    words = "joint", "-r", folder / "ref.fa", folder / "all.txt", "--region-size", "500"
    mpiseq(*words, "-o", folder / "out", "--threads", "1", launcher=["prlimit", "--nofile=100"])
    return words, folder / "out"


def test_more_files_than_may_be_open_give_a_valid_indexed_vcf(many):
    (_, _, reference, *_), out = many
    checked = bcftools("norm", "--check-ref", "e", "-f", reference, out / COHORT)
    lines = [line for line in text_of(out).splitlines() if line[0] != "#"]
    assert checked.stderr.split()[-1] == f"{len(lines)}/0/0/0"
    within = [line for line in lines if 3000 <= int(line.split("\t")[1]) <= 4000]
    assert within == [
        line for line in pysam.TabixFile(str(out / COHORT)).fetch("chr1", 2999, 4000) if line in within
    ]
    cohort = run_json(out)["cohort"]
    assert cohort["members"] == [f"S{number}" for number in range(150)]
    assert cohort["counts"]["lines"] == len(lines) > len(within) > 0
    assert "Cohort of 150 samples" in (out / "report.html").read_text()
    assert not (out / "work").exists()


def test_the_file_is_the_same_on_three_ranks(many, tmp_path):
    words, out = many
    mpiseq(*words, "-o", tmp_path, "-n", 3)
    for name in COHORT, f"{COHORT}.tbi":
        assert (tmp_path / name).read_bytes() == (out / name).read_bytes()


def test_a_killed_job_keeps_its_work_and_redoes_what_is_damaged(many, tmp_path):
    words, out = many
    command = [
        sys.executable,
        "-m",
        "tests.helpers.dying",
        *map(str, words),
        "--threads",
        "1",
        "-o",
        tmp_path,
    ]
    assert (
        subprocess.run(command, env=environment(DIE_AT="158"), capture_output=True).returncode
        == -signal.SIGKILL
    )
    assert (finished_tasks(tmp_path, "slice"), (tmp_path / COHORT).exists()) == (150, False)
    assert 0 < (done := finished_tasks(tmp_path, "genotype")) < 12
    flip_a_byte(next(tmp_path.glob("work/*/slices*")))
    mpiseq(*words, "-o", tmp_path)
    stages = run_json(tmp_path)["stages"]
    assert (stages["slice"]["tasks"], stages["genotype"]["tasks"]) == (1, 12 - done)
    assert text_of(tmp_path) == text_of(out)


def test_another_sample_needs_update_and_a_bad_file_loses_nothing(many, tmp_path):
    (_, _, reference, listing, *_), _ = many
    out, (first, second, third) = tmp_path / "out", (listing.with_name(f"S{n}.g.vcf.gz") for n in range(3))
    words = "joint", "-r", reference, "-o", out, first, second
    mpiseq(*words)
    of_two = text_of(out)
    assert "Add --update" in error_of(*words, third, status=2)
    (cut := tmp_path / "cut.g.vcf").write_bytes(gzip.decompress(third.read_bytes())[:-5])
    assert f"{cut}, line" in error_of(*words, cut, "--update")
    assert text_of(out) == of_two
    mpiseq(*words, third, "--update")
    assert list(own_calls(out / COHORT)) == run_json(out)["cohort"]["members"] == ["S0", "S1", "S2"]


@pytest.fixture(scope="module")
def trio(real_set, tmp_path_factory):
    folder, out = real_set("ceph-trio"), tmp_path_factory.mktemp("trio") / "out"
    words = "run", "-r", folder / "ref.fa", "--targets", folder / "targets.bed", "--joint"
    mpiseq(*words, "--samples", folder / "samples.csv", "--ped", folder / "family.ped", "-o", out, "-n", 2)
    return folder, words, out


def test_our_own_gvcfs_give_gatks_haplotypes(trio):
    """Both callers phase the father's two changes in a repeat, but spell them differently."""
    folder, _, out = trio
    stretch = Stretch("trio", 0, pysam.FastaFile(str(folder / "ref.fa")).fetch("trio").upper().encode())
    ours, gatks = own_calls(out / COHORT), own_calls(folder / "gatk/joint.vcf.gz")
    for name in "father", "mother", "son":
        spelt = [
            [v._replace(genotype=tuple(sorted(v.genotype))) for v in calls[name]] for calls in (ours, gatks)
        ]
        assert haplotypes(stretch, spelt[0]) == haplotypes(stretch, spelt[1])
        differing = sorted(variant.start + 1 for variant in set(spelt[0]) ^ set(spelt[1]))
        assert differing == ([4451, 4464, 4465, 4465] if name == "father" else [])
    assert (out / "cohort.families.tsv").read_text().splitlines()[1] == "ceph\tson\tfather\tmother\t18\t0\t0"
    assert list(run_json(out)["samples"]) == ["father", "mother", "son"]
    assert 'id="families"' in (out / "report.html").read_text()


def test_a_project_that_grows_gets_a_fresh_runs_cohort(trio, tmp_path):
    folder, words, fresh = trio
    heading, *rows = (folder / "samples.csv").read_text().splitlines()
    for path in folder.glob("*.fq.gz"):
        (tmp_path / path.name).symlink_to(path)
    (sheet := tmp_path / "samples.csv").write_text("\n".join([heading, *rows[:2]]))
    words = *words, "--samples", sheet, "-o", (out := tmp_path / "out")
    mpiseq(*words)
    before = {path: path.stat().st_mtime_ns for path in out.glob("[fm]*")}
    shutil.copy(folder / "samples.csv", sheet)
    words = *words, "--ped", folder / "family.ped"
    assert "cohort" in error_of(*words, status=2)
    assert not (out / "son.bam").exists()

    (tmp_path / "son_2.fq.gz").rename(tmp_path / "away")
    assert "the cohort is not joined, since it would lack son" in mpiseq(*words, "--update", status=1).stderr
    assert (list(own_calls(out / COHORT)), "cohort" in run_json(out)) == (["father", "mother"], False)
    (tmp_path / "away").rename(tmp_path / "son_2.fq.gz")
    assert "Updating cohort, once the samples are complete." in mpiseq(*words, "--update").stderr
    assert text_of(out) == text_of(fresh)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert "Nothing to do" in mpiseq(*words).stderr


def test_a_real_de_novo_mutation_ranks_first_for_us_and_for_bcftools(real_set, tmp_path):
    folder = real_set("ceu-denovo")
    bams, ped = sorted(folder.glob("*.bam")), folder / "family.ped"
    mpiseq("call", "-r", folder / "ref.fa", *bams, "--joint", "--ped", ped, "-o", tmp_path)
    (score, start), *others = de_novo_scores(tmp_path / COHORT, "NA12878")
    assert (start + 1, score > 30, [other for other, _ in others if other > 1]) == (424, True, [])
    bcftools(
        "+trio-dnm2",
        "-P",
        ped,
        "--with-pAD",
        "--dnm-tag",
        "DNM:prob",
        "-o",
        tmp_path / "dnm.vcf",
        tmp_path / COHORT,
    )
    chances = {r.pos: r.samples["NA12878"]["DNM"] for r in pysam.VariantFile(str(tmp_path / "dnm.vcf"))}
    assert chances[424] == max(chances.values()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--joint", "--caller", "bcftools"], 2, "--joint needs gVCFs"),
        (
            ["--joint", "--sample", "cohort"],
            1,
            "cannot hold both a sample named cohort and the joint",
        ),
        (["--joint", "--ped", "family.ped"], 1, "has no child who is in the cohort"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(real_set, tmp_path, monkeypatch, options, status, message):
    words = "run", "-r", "ref.fa", "-1", "son_1.fq.gz", "-2", "son_2.fq.gz", "-o", tmp_path, *options
    assert message in error_of(*words, status=status, cwd=real_set("ceph-trio"))
    assert not finished_tasks(tmp_path, "align")
    monkeypatch.chdir(real_set("ceph-trio"))
    with pytest.raises(MpiseqError, match=message):
        in_process(*words, "--dry-run")


def test_a_sample_named_cohort_is_never_taken_for_one(real_set, tmp_path):
    folder = real_set("ceu-denovo")
    place = "-r", folder / "ref.fa", "-o", tmp_path
    mpiseq("call", *place, folder / "NA12878.bam", "--sample", "cohort", "--caller", "haplotype", "--gvcf")
    assert "cannot hold both" in error_of("joint", *place, tmp_path / "cohort.g.vcf.gz", "--restart")
    assert (tmp_path / "cohort.g.vcf.gz").exists()


def test_joining_in_the_samples_own_out_keeps_them_in_the_report(trio, tmp_path):
    folder, _, finished = trio
    out = shutil.copytree(finished, tmp_path / "out")
    mpiseq("joint", "-r", folder / "ref.fa", "-o", out, *out.glob("[ms]*.g.vcf.gz"), "--restart")
    run = run_json(out)
    assert (set(run["samples"]), set(run["cohort"]["members"])) == (
        {"father", "mother", "son"},
        {"mother", "son"},
    )

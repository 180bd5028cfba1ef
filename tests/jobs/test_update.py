"""--update gives a fresh run's result, and touches nothing else.

A few kinds of change are tried by default. MPISEQ_TEST_HISTORIES=N tries all, and kills each at N moments.
"""

import gzip
import os
import random
import re
import shutil

import pytest

from tests.helpers.jobs import error_of, mpiseq, run_json
from tests.helpers.projects import ALONE, CHANGES, FIRST, Project, files_of, lay_out, stamps

KILLS = int(os.environ.get("MPISEQ_TEST_HISTORIES", 0))
USUAL = ["replaced lane of the same size", "sample taken off", "caller after recalibration"]
KILLED = ["new lane", "gvcf on"]
REMADE = re.compile(r"\.(vcf|callable|targets|mosdepth)\.")
"""When a sample is called again."""


@pytest.fixture(scope="module")
def project(data, tmp_path_factory):
    lay_out(data / "ceph-trio", folder := tmp_path_factory.mktemp("project"))
    return Project(folder)


def unchanged_files(kind, out):
    """Those that the update must not touch."""
    before, after, keeps_alignments = CHANGES[kind]
    if before.options == after.options:
        return files_of(out, "B") * ("B" in before.samples) + files_of(out, "A") * keeps_alignments
    return [path for path in files_of(out, "A") if keeps_alignments and not REMADE.search(path.name)]


@pytest.mark.parametrize("kind", CHANGES if KILLS else USUAL)
def test_a_change_gives_a_fresh_runs_result(kind, project, tmp_path):
    before, after, keeps_alignments = CHANGES[kind]
    out = project.copy(before, tmp_path / "out")
    untouched = stamps(unchanged_files(kind, out))
    said = project.run(after, out, "--update", "-n", 2)
    project.assert_is_fresh(after, out)
    assert stamps(unchanged_files(kind, out)) == untouched
    assert ("Updating A, from the start: " in said) == (not keeps_alignments)
    assert set(run_json(out)["samples"]) == {*before.samples, *after.samples}


def killed_update(kind, project, out, moment):
    before, after, _ = CHANGES[kind]
    shutil.rmtree(out, ignore_errors=True)
    untouched = stamps(unchanged_files(kind, project.copy(before, out)))
    moments = project.kill(after, out, moment, "--update")
    project.assert_is_old_or_new(before, after, out)
    assert stamps(unchanged_files(kind, out)) == untouched
    return moments


@pytest.mark.parametrize("kind", CHANGES if KILLS else KILLED)
def test_a_killed_update_is_resumed_or_undone_or_changed_again(kind, project, tmp_path):
    (before, after, _), out = CHANGES[kind], tmp_path / "out"
    moments = killed_update(kind, project, out, -1)
    project.assert_is_fresh(after, out)
    amid_renaming = max(
        n for n, moment in enumerate(moments) if moment.startswith("os.rename") and "gz" in moment
    )
    others = random.Random(kind).sample(range(len(moments)), min(KILLS, len(moments)))
    for number, moment in enumerate([amid_renaming, *others], list(CHANGES).index(kind)):
        assert killed_update(kind, project, out, moment) is None
        plan = [after, before, after.plus("--max-depth", "7")][number % 3]
        has_begun = any(earlier.startswith('{"stage"') for earlier in moments[:moment])
        project.run(plan, out, *([] if plan is after and has_begun else ["--update"]))
        project.assert_is_fresh(plan, out, unnamed={*after.samples} - {*plan.samples})


@pytest.mark.parametrize("kind", CHANGES if KILLS else ["caller options"])
def test_a_half_done_sample_keeps_the_work_that_a_change_spares(kind, project, tmp_path):
    (before, after, keeps_alignments), out = CHANGES[kind], tmp_path / "out"
    moments = project.kill(before, tmp_path / "whole", -1)
    project.kill(before, out, 1 + next(n for n, moment in enumerate(moments) if '"call","0:' in moment))
    project.run(after, out, "--update")
    project.assert_is_fresh(after, out, unnamed={*before.samples} - {*after.samples})
    if keeps_alignments and before.lanes == after.lanes:
        assert "align" not in run_json(out)["stages"]


def test_undoing_a_change_calls_off_its_update(project, tmp_path):
    out, (_, after, _) = project.copy(FIRST, tmp_path / "out"), CHANGES["new lane"]
    untouched = stamps([*files_of(out, "A"), *files_of(out, "B")])
    assert "Add --update" in project.run(after, out, status=2)
    assert project.kill(after, out, 8, "--update") is None
    assert "Updating A, keeping its earlier outputs" in project.run(FIRST, out, "--update")
    assert stamps([*files_of(out, "A"), *files_of(out, "B")]) == untouched
    project.assert_is_fresh(FIRST, out)


def test_variants_are_called_again_after_the_reads_are_archived(project, tmp_path):
    own = Project(shutil.copytree(project.folder, tmp_path / "own", ignore=shutil.ignore_patterns("fresh-*")))
    out, results, gvcf = tmp_path / "out", ("--results", tmp_path / "results"), ALONE.plus("--gvcf")
    own.run(ALONE, out, *results)
    alignments = stamps(out.glob("A.bam*"))
    for path in own.folder.glob("son[01]*"):
        path.unlink()
    (out / "A.g.vcf.gz").write_bytes(gzip.compress(b"somebody else's"))
    assert "A.g.vcf.gz is in the way" in own.run(gvcf, out, "--update", status=1)
    (out / "A.g.vcf.gz").unlink()
    own.run(gvcf, out, *results)
    assert [path.name for path in files_of(results[1], "A")] == [path.name for path in files_of(out, "A")]

    for name in "A.g.vcf.gz", "A.stats.txt":  # As a workflow manager does.
        (out / name).unlink()
    assert "redoing A from A.bam" in own.run(gvcf, out)
    project.assert_is_fresh(gvcf, out)
    assert stamps(out.glob("A.bam*")) == alignments


def test_a_run_folder_may_grow_but_what_it_loses_is_not_dropped(real_set, tmp_path):
    folder, out = real_set("ceph-trio"), tmp_path / "out"

    def deliver(sample, lane, source):
        for mate in 1, 2:
            lines = gzip.decompress((folder / f"{source}_{mate}.fq.gz").read_bytes()).splitlines(
                keepends=True
            )
            (tmp_path / f"run/{sample}_S1_L00{lane}_R{mate}_001.fastq").write_bytes(b"".join(lines[:2000]))

    def archive(pattern):
        for path in tmp_path.glob(f"run/{pattern}"):
            path.unlink()

    (tmp_path / "run").mkdir()
    deliver("A", 1, "son")
    deliver("B", 1, "mother")
    job = "run", "-r", folder / "ref.fa", "--fastq-dir", tmp_path / "run", "--joint", "--update", "-o", out
    mpiseq(*job)
    assert "is an output of cohort" in error_of(*job, "--known-sites", out / "cohort.vcf.gz", status=2)
    for name in "A.bam.csi", "A.bai", "A.g.vcf.gz.csi":
        (out / name).touch()
    deliver("A", 2, "father")
    mpiseq(*job)
    assert run_json(out)["samples"]["A"]["read_groups"] == 2
    assert not [*out.glob("*.csi"), *out.glob("A.bai")]

    untouched = stamps([*out.glob("*.bam"), *out.glob("cohort*")])
    archive("A_S1_L001*")
    assert "of A hold reads that --fastq-dir no longer finds" in error_of(*job)
    archive("A_*")
    assert "the cohort has samples that --fastq-dir no longer finds: A" in error_of(*job)
    assert stamps(out / name for name in untouched) == untouched
    mpiseq(*job, "--sample", "B")
    assert (list(run_json(out)["samples"]), run_json(out)["cohort"]["members"]) == (["B", "A"], ["B"])
    for path in files_of(out, "A"):
        path.unlink()
    mpiseq(*job)
    assert list(run_json(out)["samples"]) == ["B"]

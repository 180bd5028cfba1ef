"""`mpiseq blast` gives what one serial run of BLAST+ gives."""

import io
import json
import re

import pytest
from Bio import Blast

from tests.helpers.blasting import name_of, run, search, serial, stand_in, text_of
from tests.helpers.jobs import error_of, finished_tasks, log_of, mpiseq, run_json, running, wait_for

PROGRAMS = {
    "blastn": ("queries.fna", "genome"),
    "blastp": ("queries.faa", "proteins"),
    "blastx": ("queries.fna", "proteins"),
    "tblastn": ("queries.faa", "genome"),
    "tblastx": ("queries.fna", "genome"),
    "psiblast": ("queries.faa", "proteins"),
    "rpsblast": ("queries.faa", "profiles"),
    "rpstblastn": ("queries.fna", "profiles"),
}


def inputs(blast_set, program):
    return [program, *(blast_set / name for name in PROGRAMS[program])]


def query_names(path):
    return [name_of(line) for line in path.read_bytes().splitlines() if line.startswith(b">")]


def in_batches(path, count):
    return ["--batch-len", path.stat().st_size // count, "--threads", 1]


def batches_of(out):
    return run_json(out)["samples"]["blast"]["batches"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_table_is_a_serial_runs_on_several_ranks(blast_set, tmp_path, program):
    _, query, _ = job = inputs(blast_set, program)
    variables = {"BATCH_SIZE": "1"} if program == "tblastx" else {}
    expected = serial(*job, **variables)
    assert len({line.split()[0] for line in expected.splitlines()}) >= 5

    out = tmp_path / "whole"
    mpiseq(*search(*job, out), "-n", 2, *in_batches(query, 7), env=variables)
    assert text_of(out) == expected
    assert batches_of(out) > 2


@pytest.mark.parametrize(
    ("program", "variables"), [("blastn", {}), ("psiblast", {}), ("tblastx", {"BATCH_SIZE": "1"})]
)
def test_the_table_is_a_serial_runs_after_a_kill(blast_set, tmp_path, program, variables):
    _, query, _ = job = inputs(blast_set, program)
    expected, out = serial(*job, **variables), tmp_path / "killed"
    stuck = stand_in(tmp_path, program, query_names(query)[0], "sleep 600") | variables
    with running(*search(*job, out), "-n", 3, *in_batches(query, 6), env=stuck) as first:
        wait_for(lambda: finished_tasks(out, "search") >= 2, first)
    before = finished_tasks(out, "search")
    assert not (out / "results.out.gz").exists()
    for path in (out / "batches").iterdir():
        assert text_of(out, path) in expected
    mpiseq(*search(*job, out), env=variables)
    assert text_of(out) == expected
    assert run_json(out)["stages"]["search"]["tasks"] == batches_of(out) - before
    assert sorted(path.name for path in out.iterdir() if path.suffix != ".html") == [
        "checkpoint.jsonl",
        "logs",
        "results.out.gz",
        "run.json",
    ]


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("blastp", "-outfmt 0"),
        ("blastp", "-outfmt 7"),
        ("blastp", "-outfmt '10 qseqid stitle evalue'"),
        ("blastp", "-outfmt '6 delim=@ qseqid sseqid qcovs' -max_target_seqs 5 -evalue 1e-3"),
        ("blastn", "-outfmt 0 -task blastn"),
        ("blastn", "-outfmt 7 -task dc-megablast"),
        ("blastn", "-outfmt 10 -task blastn-short -evalue 1e-9"),
        ("psiblast", "-outfmt 6 -num_iterations 3"),
        ("psiblast", "-outfmt 7 -num_iterations 2"),
        ("psiblast", "-outfmt 0 -num_iterations 2"),
        ("psiblast", "-outfmt 0"),
        ("psiblast", "-outfmt 10 -num_iterations 2"),
        ("psiblast", "-outfmt 15 -num_iterations 2"),
        ("rpsblast", "-outfmt 7"),
        ("rpsblast", "-outfmt 10"),
        ("rpstblastn", "-outfmt '10 delim=; qseqid evalue'"),
        ("tblastn", "-outfmt 10"),
    ],
)
def test_text_formats_are_a_serial_runs(blast_set, tmp_path, program, options):
    job = inputs(blast_set, program)
    mpiseq(*search(*job, tmp_path, options), *in_batches(job[1], 3))
    assert batches_of(tmp_path) > 1
    assert text_of(tmp_path) == serial(*job, options)


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("tblastx", ""),
        ("blastx", "-ungapped -comp_based_stats F"),
        ("tblastn", "-ungapped -comp_based_stats F"),
        ("rpsblast", "-outfmt 5"),
        ("rpstblastn", "-outfmt 0"),
    ],
)
def test_where_company_matters_batches_end_with_blasts_chunks(blast_set, tmp_path, program, options):
    _, source, database = inputs(blast_set, program)
    query = tmp_path / "many.fa"
    query.write_bytes(source.read_bytes() * (1 + 35_000 // source.stat().st_size))
    job = [program, query, database]
    mpiseq(*search(*job, tmp_path / "out", options), "--batch-len", 1000)
    assert batches_of(tmp_path / "out") > 1
    assert text_of(tmp_path / "out") == serial(*job, options)


@pytest.mark.parametrize("program", ["blastp", "blastn"])
def test_xml_is_one_document(blast_set, tmp_path, program):
    job = inputs(blast_set, program)
    mpiseq(*search(*job, tmp_path, "-outfmt 5"), "-n", 2, *in_batches(job[1], 3))
    assert text_of(tmp_path) == serial(*job, "-outfmt 5")
    records = list(Blast.parse(io.BytesIO(text_of(tmp_path))))
    assert [record.query.description.split()[0] for record in records] == query_names(job[1])
    with_hits = {line.split()[0] for line in serial(*job).splitlines()}
    assert sum(map(bool, records)) == len(with_hits)
    assert run_json(tmp_path)["samples"]["blast"]["counts"]["queries_with_hits"] == len(with_hits)


def test_json_is_one_document(blast_set, tmp_path):
    job = inputs(blast_set, "blastp")
    mpiseq(*search(*job, tmp_path, "-outfmt 15"), *in_batches(job[1], 3))
    assert json.loads(text_of(tmp_path)) == json.loads(serial(*job, "-outfmt 15"))


@pytest.mark.parametrize("format", [0, 5, 7, 15])
def test_odd_queries_are_reported_as_in_a_serial_run(blast_set, tmp_path, format):
    letters = (blast_set / "queries.faa").read_text().split("\n")[1]
    titles = ["twice", "twice", "", "a <b> & \"c\" \\ 'd'", "Query= # BLASTP 2.12.0+", "µ " + "long " * 300]
    odd = [f">{title}\n{letters}\n" for title in titles] + [">empty\n", ">masked\nXXXXX\n", ">1\nM\n"]
    query = tmp_path / "odd.fa"
    alone = [">alone in its batch\n" + "X" * 20 + "\n"]
    query.write_text("".join(odd + odd[:1] + alone + odd[:1]))
    job = ["blastp", query, blast_set / "proteins"]
    mpiseq(*search(*job, tmp_path / "out", f"-outfmt {format}"), "--batch-len", 10)
    assert text_of(tmp_path / "out") == serial(*job, f"-outfmt {format}")


def test_per_batch_files_are_the_same_on_any_machine(blast_set, tmp_path):
    job = inputs(blast_set, "blastp")
    contents = []
    for ranks in (1, 3):
        out = tmp_path / str(ranks)
        mpiseq(*search(*job, out), "--no-merge", "--batch-len", 1000, "-n", ranks)
        names = [f"batch_{number:03}-blastp-proteins.out.gz" for number in range(batches_of(out))]
        assert run_json(out)["samples"]["blast"]["outputs"] == names
        contents.append([text_of(out, name) for name in names])
    assert contents[0] == contents[1]
    assert b"".join(contents[0]) == serial(*job)


def test_an_elasticblast_file_gives_its_archives_and_flags_override_it(blast_set, tmp_path):
    job = inputs(blast_set, "blastp")
    (tmp_path / "search.ini").write_text(
        "[cloud-provider]\naws-region = us-east-1\n"
        f"[blast]\nprogram = blastp\ndb = proteins\nqueries = {job[1]}\nresults = found\nbatch-len = 2000\n"
    )
    options = {"cwd": tmp_path, "env": {"BLASTDB": str(blast_set)}}
    assert "only a cloud needs: aws-region" in mpiseq("blast", "--cfg", "search.ini", **options).stderr
    tables = []
    for path in sorted((tmp_path / "found").glob("batch_00?-blastp-proteins.out.gz")):
        (tmp_path / "archive").write_bytes(text_of(tmp_path, path))
        tables.append(run("blast_formatter", "-archive", tmp_path / "archive", "-outfmt", 6))
    assert len(tables) > 1
    assert b"".join(tables) == serial(*job)

    mpiseq("blast", "--cfg", "search.ini", "-o", "other", "--options", "-outfmt 6", "--merge", **options)
    assert text_of(tmp_path / "other") == serial(*job)


def test_a_dry_run_prints_the_search_and_starts_nothing(tmp_path):
    (tmp_path / "a.ini").write_text("[blast]\nprogram=blastn\ndb=nt\nqueries=a.fa b.fa\nresults=found\n")
    printed = mpiseq("blast", "--cfg", "a.ini", "--db", "core_nt", "--dry-run", cwd=tmp_path).stdout
    assert printed == (
        "mpiseq blast --query a.fa b.fa --program blastn --db core_nt -o found --options '-outfmt 11' --no-merge\n"
    )
    assert not (tmp_path / "found").exists()


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        (6, "search | head -n -2", "cut short"),
        (6, "true", "cut short"),
        (6, "queries=${queries%>*}; search", r"reported on \d+ of \d+ queries"),
        (6, "search; echo 'Error: lost a volume' >&2", "lost a volume"),
        (5, "search | head -c -30", "cut short"),
        (11, "search | head -n -3", "cut short"),
    ],
)
def test_a_report_that_is_not_whole_fails_whatever_the_status(blast_set, tmp_path, format, damage, message):
    job = inputs(blast_set, "blastp")
    arguments = [*search(*job, tmp_path / "out", f"-outfmt {format}"), "--batch-len", 2000, "--retries", 0]
    error = error_of(*arguments, env=stand_in(tmp_path, "blastp", query_names(job[1])[0], damage))
    assert re.search(rf"search task 1-\d+ on rank 0.*{message}", error, re.DOTALL)
    assert not {"results.out.gz", "run.json"} & {path.name for path in (tmp_path / "out").iterdir()}


def test_a_failed_batch_is_retried_and_blast_stays_offline(blast_set, tmp_path):
    job = inputs(blast_set, "blastp")
    once = f"echo $BLAST_USAGE_REPORT >> {tmp_path}/seen; mkdir {tmp_path}/tried && exit 3; search"
    once += (
        "; echo 'Critical: (310.5) External MBEDTLS version mismatch: 3.6.5 headers vs. 3.6.7 runtime' >&2"
    )
    environment = stand_in(tmp_path, "blastp", query_names(job[1])[0], once)
    mpiseq(*search(*job, tmp_path / "out"), env=environment | {"BLAST_USAGE_REPORT": "true"})
    assert "retrying" in log_of(tmp_path / "out")
    assert (tmp_path / "seen").read_text() == "false\nfalse\n"
    assert text_of(tmp_path / "out") == serial(*job)


def test_a_damaged_batch_is_redone_and_a_changed_search_is_refused(blast_set, tmp_path):
    job, out = inputs(blast_set, "blastp"), tmp_path / "out"
    failing = stand_in(tmp_path, "blastp", query_names(job[1])[-1], "exit 3")
    error_of(*search(*job, out), *in_batches(job[1], 5), "--retries", 0, env=failing)
    assert mpiseq("status", out, status=1).stdout.startswith("failed")
    assert "-evalue was null and is now" in error_of(*search(*job, out, "-evalue 1"), status=2)
    damaged = min((out / "batches").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert "1 finished tasks are missing or damaged" in mpiseq(*search(*job, out)).stderr
    assert text_of(out) == serial(*job)
    assert "Nothing to do" in mpiseq(*search(*job, out)).stderr
    mpiseq(*search(*job, out, "-evalue 1"), "--restart")
    assert text_of(out) == serial(*job, "-evalue 1")


def test_one_query_gets_all_the_threads(blast_set, tmp_path):
    query = tmp_path / "one.fa"
    query.write_text("\n".join((blast_set / "queries.faa").read_text().split("\n")[:2]))
    job = ["blastp", query, blast_set / "proteins"]
    assert "1 x 2 (processes x threads)" in mpiseq(*search(*job, tmp_path / "out"), "--threads", 2).stderr
    assert text_of(tmp_path / "out") == serial(*job)


def test_an_estimate_searches_a_sample_and_leaves_out_alone(blast_set, tmp_path):
    job = inputs(blast_set, "blastp")
    said = mpiseq(
        *search(*job, tmp_path), "--estimate", "--price-per-core-hour", 0.5, "-n", 2, "--threads", 1
    )
    assert "Predicted from 4 of 24 queries" in said.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["estimate"]
    predictions = json.loads((tmp_path / "estimate" / "estimate.json").read_text())["predictions"]
    assert [row["cores"] for row in predictions] == [2, 8, 32, 128]
    assert all(row["cost"] == row["core_hours"] / 2 > 0 for row in predictions)

"""Contamination screening, on mixtures whose make-up is known."""

import gzip
import shutil

import pytest

from tests.helpers import mixtures as fixtures
from tests.helpers.blasting import search, serial, stand_in, text_of
from tests.helpers.jobs import error_of, mpiseq, run_json
from tests.helpers.mixtures import BACTERIA, HUMAN, SHARES

mixture, screening = fixtures.mixture, fixtures.screening


def rows_of(out):
    header, *rows = (line.split("\t") for line in text_of(out, "taxonomy.tsv.gz").decode().splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def assert_true_shares(out):
    taxonomy = run_json(out)["samples"]["blast"]["taxonomy"]
    assert taxonomy["verdicts"] == {"expected": 30, "foreign": 15, "unidentified": 5}
    truth = {str(HUMAN): "expected", "None": "unidentified"}
    assert all(row["verdict"] == truth.get(row["query"].split(".")[0], "foreign") for row in rows_of(out))
    report = [line.split("\t") for line in (out / "taxonomy.report.txt").read_text().splitlines()]
    percentages = {int(row[4]): float(row[0]) for row in report}
    assert [percentages[taxid or 0] for taxid in SHARES] == [60, 12, 18, 10]


def test_a_planted_mixture_is_reported_in_its_true_shares(mixture, screening, tmp_path):
    arguments = [*search(*mixture, tmp_path / "out", "-evalue 1e-5"), *screening, "--batch-len", 1500]
    last = mixture[1].read_text().splitlines()[-2]
    error_of(*arguments, "--retries", 0, env=stand_in(tmp_path, "blastp", last, "exit 3"))
    said, out = mpiseq(*arguments, "-n", 3).stderr, tmp_path / "out"
    assert_true_shares(out)
    assert "30 (60.00%) in Homo sapiens" in said
    assert run_json(out)["samples"]["blast"]["taxonomy"]["taxa"][0] == {
        "taxid": HUMAN,
        "name": "Homo sapiens",
        "rank": "species",
        "queries": 30,
        "verdict": "expected",
    }
    queries = [b">" + query for query in mixture[1].read_bytes().split(b">")[1:]]
    assert [row["query"].encode() for row in rows_of(out)] == [query[1:].split()[0] for query in queries]
    kept = [query for query in queries if query.startswith((b">9606.", b">None."))]
    assert text_of(out, "filtered.fa.gz") == b"".join(kept)
    assert text_of(out) == serial(*mixture, "-evalue 1e-5")


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("blastp", "-outfmt '7 qseqid staxids stitle'"),
        ("blastp", "-outfmt '10 stitle bitscore qseqid'"),
        ("blastp", "-outfmt '6 std staxids -bitscore'"),
        ("blastp", "-outfmt 11"),
        ("psiblast", "-outfmt 6 -num_iterations 2"),
    ],
)
def test_screening_leaves_the_result_as_it_was_asked_for(mixture, screening, tmp_path, program, options):
    job, options = [program, *mixture[1:]], f"{options} -evalue 1e-5"
    mpiseq(*search(*job, tmp_path, options), *screening, "--batch-len", 3000)
    assert_true_shares(tmp_path)
    if "-outfmt 11" not in options:
        assert text_of(tmp_path) == serial(*job, options)


def test_fastq_keeps_its_qualities_and_the_dump_may_be_packed(data, mixture, tmp_path):
    records = [query.split(b"\n")[:2] for query in mixture[1].read_bytes().split(b">")[1:]]
    reads = [b"@%s\n%s\n+\n%s\n" % (title, letters, b"@>" * 60) for title, letters in records]
    (tmp_path / "reads.fq.gz").write_bytes(gzip.compress(b"".join(reads)))
    dump = shutil.make_archive(tmp_path / "taxdump", "gztar", data / "blast" / "taxonomy")
    arguments = search("blastp", tmp_path / "reads.fq.gz", mixture[2], tmp_path / "out", "-evalue 1e-5")
    mpiseq(*arguments, "--taxonomy", dump, "--expect-taxon", BACTERIA)
    kept = [read for read in reads if read.startswith((b"@2.", b"@None."))]
    assert text_of(tmp_path / "out", "filtered.fq.gz") == b"".join(kept)


def test_screening_that_cannot_work_is_refused(blast_set, mixture, screening, tmp_path):
    assert "has no taxids" in error_of(*search(*mixture[:2], blast_set / "proteins", tmp_path), *screening)
    assert "no taxon 77777777" in error_of(*search(*mixture, tmp_path), *screening[:3], 77777777)
    assert "needs -outfmt 6" in error_of(*search(*mixture, tmp_path, "-outfmt 5"), *screening, status=2)

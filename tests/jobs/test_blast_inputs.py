"""The forms that a search's database and queries may take, and those that are refused before it starts."""

import gzip
import shutil
import subprocess

import pytest

from tests.helpers.blasting import make_database, records_in, run, search, serial, stand_in, text_of
from tests.helpers.jobs import error_of, finished_tasks, mpiseq
from tests.helpers.servers import client_environment, s3_server, web_server


@pytest.fixture(scope="module")
def lab(data, tmp_path_factory):
    """Queries, and an alias `all` of a database in several volumes and of another."""
    folder = tmp_path_factory.mktemp("lab")
    records = records_in(data / "blast" / "protein_db.fa.gz")[:300]
    (folder / "proteins.fa").write_bytes(b"".join(records))
    (folder / "q.fa").write_bytes(b"".join(records[5::60]))
    make_database(folder / "db" / "most", records[:240], "prot", "-max_file_sz", "60KB")
    make_database(folder / "db" / "rest", records[240:], "prot")
    alias = ["-dblist", "most rest", "-dbtype", "prot", "-out", "all", "-title", "all"]
    run("blastdb_aliastool", *alias, folder=folder / "db")
    assert (folder / "db" / "most.01.pin").exists()
    return folder


@pytest.fixture(scope="module")
def expected(lab):
    return serial("blastp", lab / "q.fa", lab / "db" / "all")


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize("form", ["alias", "archive", "spaces"])
def test_a_database_may_be_an_alias_an_archive_or_have_spaces(lab, expected, tmp_path, form, is_staged):
    database = lab / "db" / "all"
    if form == "archive":
        database = shutil.make_archive(tmp_path / "packed", "gztar", lab, "db")
    elif form == "spaces":
        folder = shutil.copytree(lab / "db", tmp_path / "my $databases")
        database = (folder / "all.pal").rename(folder / "all of it.pal").with_suffix("")
    scratch = ["--scratch", tmp_path / "local disk"] * is_staged
    out = tmp_path / "the out"
    mpiseq(*search("blastp", lab / "q.fa", database, out), "-n", 2, *scratch)
    assert text_of(out) == expected
    assert not (out / "work").exists()


def test_a_fasta_file_is_built_once_and_named_as_given(lab, tmp_path):
    fasta = tmp_path / "proteins.fa.gz"
    fasta.write_bytes(gzip.compress((lab / "proteins.fa").read_bytes().replace(b"\n", b"\r\n")))
    arguments = search("blastp", lab / "q.fa", fasta, tmp_path / "out", "-outfmt 7")
    mpiseq(*arguments)
    (index,) = (tmp_path / "out" / "inputs").glob("*/*.pin")
    built = index.stat().st_mtime_ns
    mpiseq(*arguments, "--restart")
    assert index.stat().st_mtime_ns == built
    run("makeblastdb", "-in", lab / "proteins.fa", "-dbtype", "prot", "-out", fasta)
    assert text_of(tmp_path / "out") == serial("blastp", lab / "q.fa", fasta, "-outfmt 7")


def test_queries_database_and_results_may_be_in_a_bucket(lab, expected, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in client_environment("http://127.0.0.1").items():
        monkeypatch.setenv(name, value)
    with s3_server() as s3:
        s3.client.create_bucket(Bucket="lab")
        for path in [lab / "q.fa", *(lab / "db").iterdir()]:
            s3.client.put_object(Bucket="lab", Key=str(path.relative_to(lab)), Body=path.read_bytes())
        s3.client.put_object(Bucket="lab", Key="all.query-list", Body=b"q.fa\n")
        arguments = search("blastp", "s3://lab/all.query-list", "s3://lab/db/all", tmp_path)
        mpiseq(*arguments, "--results", "s3://lab/found", env=client_environment(s3.url))
        uploaded = s3.client.get_object(Bucket="lab", Key="found/results.out.gz")["Body"].read()
    assert gzip.decompress(uploaded) == expected


def test_a_database_may_be_on_a_web_server(lab, expected, tmp_path):
    shutil.make_archive(tmp_path / "db", "zip", lab / "db")
    with web_server() as web:
        web.files["/db.zip"] = (tmp_path / "db.zip").read_bytes()
        local = {"no_proxy": "127.0.0.1"}
        mpiseq(*search("blastp", lab / "q.fa", f"{web.url}/db.zip", tmp_path / "out"), env=local)
        missing = error_of(*search("blastp", lab / "q.fa", f"{web.url}/nr", tmp_path / "other"), env=local)
    assert text_of(tmp_path / "out") == expected
    assert f"cannot read {web.url}/nr" in missing


def test_queries_may_come_from_a_pipe(lab, expected, tmp_path):
    with subprocess.Popen(["cat", lab / "q.fa"], stdout=subprocess.PIPE) as source:
        mpiseq(*search("blastp", "/dev/stdin", lab / "db" / "all", tmp_path), stdin=source.stdout)
    assert text_of(tmp_path) == expected


@pytest.mark.parametrize(
    ("program", "query", "database", "options", "status", "message"),
    [
        ("blastp", "queries.fna", "proteins", "", 1, "holds nucleotide sequences, and blastp needs protein"),
        ("blastx", "queries.faa", "proteins", "", 1, "holds protein sequences, and blastx needs nucleotide"),
        ("blastp", "queries.faa", "genome", "", 1, "not a protein database, which blastp needs"),
        ("blastp", "queries.faa", "queries.fna", "", 1, "and blastp needs a protein database"),
        ("rpsblast", "queries.faa", "proteins", "", 1, "rpsblast needs profiles"),
        ("blastp", "queries.faa", "swissprot", "", 1, "update_blastdb.pl --decompress swissprot"),
        ("blastp", "queries.faa", "proteins.pin", "", 1, "Give --db without the suffix"),
        ("blastp", "absent.fa", "proteins", "", 1, "cannot read absent.fa"),
        ("blastp", "/dev/null", "proteins", "", 1, "holds no sequence"),
        ("blastp", "queries.faa", "proteins", "-query_loc 300-400", 1, "ends before -query_loc starts"),
        ("blastp", "queries.faa", "proteins", "-evlaue 1", 2, 'Unknown argument: "evlaue"'),
        ("blastp", "queries.faa", "proteins", "-gapopen 1 -gapextend 7", 2, "not supported for BLOSUM62"),
        ("blastp", "queries.faa", "proteins", "-outfmt '6 qseqid evalu'", 2, "Is evalue meant?"),
        ("blastp", "queries.faa", "proteins", "-evalue '1; touch x'", 2, "blastp refuses --options"),
    ],
)
def test_a_search_that_cannot_work_is_one_error_before_any_batch(
    blast_set, tmp_path, program, query, database, options, status, message
):
    arguments = search(program, query, database, tmp_path, options)
    assert message in error_of(*arguments, status=status, cwd=blast_set)
    assert not finished_tasks(tmp_path, "search")
    assert not (tmp_path / "batches").exists()


def test_a_file_named_twice_counts_once_and_a_subfolder_is_pointed_out(lab, expected, tmp_path):
    (tmp_path / "in" / "more").mkdir(parents=True)
    query = shutil.copy(lab / "q.fa", tmp_path / "in")
    said = mpiseq(*search("blastp", query, lab / "db" / "all", tmp_path / "out"), "--query", tmp_path / "in")
    assert "is searched once" in said.stderr and "such as more, are left out" in said.stderr
    assert text_of(tmp_path / "out") == expected


def test_a_database_that_is_updated_in_mid_search_gives_no_result(lab, tmp_path):
    folder = shutil.copytree(lab / "db", tmp_path / "db")
    arguments = search("blastp", lab / "q.fa", folder / "all", tmp_path / "out")
    updating = stand_in(tmp_path, "blastp", ">", "touch rest.psq; search")
    assert "changed during the search" in error_of(*arguments, env=updating)
    assert not (tmp_path / "out" / "results.out.gz").exists()
    assert "--restart" in error_of(*arguments, status=2)


def test_a_query_that_would_end_psiblast_is_named(blast_set, tmp_path):
    (tmp_path / "q.fa").write_text(">sound\nMEEPQSDPSVEPPLSQETF\n>masked\nXXXX\n")
    arguments = search("psiblast", tmp_path / "q.fa", blast_set / "proteins", tmp_path / "out")
    assert "record 2 (masked) has no known residue" in error_of(*arguments)


def test_a_lost_volume_is_named(lab, tmp_path):
    folder = shutil.copytree(lab / "db", tmp_path / "db")
    for path in folder.glob("most.01.*"):
        path.unlink()
    assert "most.01" in error_of(*search("blastp", lab / "q.fa", folder / "all", tmp_path / "out"), "-n", 2)


def test_a_database_too_large_for_the_memory_gets_a_warning(lab, tmp_path):
    folder = shutil.copytree(lab / "db", tmp_path / "db")
    with (folder / "rest.psq").open("ab") as sequences:
        sequences.truncate(1 << 34)  # Sparse, and never read past its real end.
    (tmp_path / "a.ini").write_text("[blast]\ndb-memory-margin = 999\n")
    arguments = search("blastp", lab / "q.fa", folder / "all", tmp_path / "out")
    assert "the database needs 17,16" in mpiseq(*arguments, "--cfg", tmp_path / "a.ini").stderr

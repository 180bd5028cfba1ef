"""What a serial run of BLAST+ accepts gives its result: odd queries, titles, folders and databases."""

import gzip
import os
import random
import shlex

import pytest
from Bio.Seq import translate

from tests.helpers.blasting import make_database, run, search, serial, text_of, tool
from tests.helpers.jobs import mpiseq, run_json
from tests.helpers.odd_fasta import CLASHING_TITLES, TITLES, odd_fasta
from tests.helpers.servers import web_server

GENES = [bytes(random.Random(seed).choices(b"ACGT", k=300)) for seed in range(30)]
PROTEINS = [translate(gene.decode()).replace("*", "W").encode() for gene in GENES]
SILK = b"GAGAGT" * 20


def records(sequences, title=b"s%d"):
    return [b">%s\n%s\n" % (title % number, letters) for number, letters in enumerate(sequences)]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """In a folder whose name BLAST could not be given."""
    folder = tmp_path_factory.mktemp("lab")
    make_database(folder / "db" / "genes", records(GENES), "nucl")
    make_database(folder / "db" / "proteins", records(PROTEINS), "prot")
    (folder / "q.fa").write_bytes(b"".join(records(GENES[:2], "q%d β-lactamase".encode())))
    (folder / "plain.fa").write_bytes(b"".join(records(GENES[:2], b"q%d")))
    make_database(folder / "masks" / "repeats", records([GENES[0][:100]]), "nucl")
    return folder.rename(tmp_path_factory.mktemp("moved") / "données 项目")


def result(folder, out, program, query, database, options, *flags, **variables):
    """The text of each output of a job that is run in `folder`."""
    mpiseq(*search(program, query, database, out, options), "--threads", 1, *flags, cwd=folder, env=variables)
    return [text_of(out, name) for name in run_json(out)["samples"]["blast"]["outputs"]]


@pytest.mark.parametrize(
    ("seed", "program", "options", "batch_len"),
    [
        (1, "blastn", "-outfmt '7 std qlen'", 1),
        (2, "blastn", "-outfmt 15 -parse_deflines", 500),
        (3, "blastp", "-outfmt 0 -lcase_masking", 300),
        (4, "blastx", "-outfmt 5", 700),
        (5, "tblastn", "-outfmt 10 -parse_deflines", 200),
    ],
)
def test_odd_queries_give_the_serial_report(lab, tmp_path, seed, program, options, batch_len):
    parses = "-parse_deflines" in options
    titles = [title for title in TITLES if title.isascii() or "-outfmt 5" not in options]
    titles += [] if parses else CLASHING_TITLES
    sequences = PROTEINS if program in ("blastp", "tblastn") else GENES
    text = odd_fasta(random.Random(seed), sequences, len(titles), titles, starts_bare=not parses)
    (tmp_path / "odd.fa").write_bytes(text)
    job = [program, tmp_path / "odd.fa", "db/genes" if program.endswith("n") else "db/proteins", options]
    assert result(lab, tmp_path / "out", *job, "--batch-len", batch_len) == [serial(*job, folder=lab)]
    assert run_json(tmp_path / "out")["samples"]["blast"]["batches"] > 2


def test_reports_name_the_database_and_masks_as_given_in_any_folder(lab, tmp_path):
    job = ["blastn", "plain.fa", "db/genes", "-outfmt 16 -filtering_db masks/repeats"]
    assert result(lab, tmp_path, *job) == [serial(*job, folder=lab)]


def test_the_query_out_and_scratch_may_be_in_any_folder(lab):
    job = ["blastn", lab / "plain.fa", "db/genes", "-outfmt 5"]
    found = result(lab, lab / "résultats", *job, "--scratch", lab / "临时")
    assert found == [serial(*job, folder=lab)]


def test_archives_hold_the_hits_of_titles_that_are_not_ascii(lab, tmp_path):
    job = ["blastn", "q.fa", "db/genes"]
    tables = []
    for archive in result(lab, tmp_path / "out", *job, "-outfmt 11", "--batch-len", 1):
        (tmp_path / "archive").write_bytes(archive)
        tables.append(run("blast_formatter", "-archive", tmp_path / "archive", "-outfmt", 6, folder=lab))
    assert tables == serial(*job, folder=lab).splitlines(keepends=True)


@pytest.mark.parametrize(
    ("program", "molecule", "sequences"), [("blastn", "nucl", GENES), ("blastp", "prot", [SILK] * 2)]
)
def test_a_fasta_database_is_what_makeblastdb_makes_of_it(tmp_path, program, molecule, sequences):
    first, second = sequences[:2]
    gapped = [first[:60] + b"---" + first[60:], second[:60] + b"\n>?25\n" + second[60:] + b"; a cat"]
    subjects = records(gapped, "s%d β-lactamase".encode())
    make_database(tmp_path / "made", subjects, molecule)
    (tmp_path / "库.fa.gz").write_bytes(gzip.compress(b"".join(subjects)))
    (tmp_path / "q.fa").write_bytes(b"".join(records([first, second], b"q%d")))
    options = "-outfmt '6 std slen stitle'" + " -comp_based_stats 0" * (program == "blastp")
    expected = serial(program, "q.fa", "made", options, folder=tmp_path)
    assert expected
    assert result(tmp_path, tmp_path / "run 12:30", program, "q.fa", "库.fa.gz", options) == [expected]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """A database in three volumes, an alias of two of them, and one of two sequences."""
    folder = tmp_path_factory.mktemp("parts")
    make_database(folder / "volumes", records(GENES), "nucl", "-parse_seqids", "-max_file_sz", "1KB")
    (folder / "ids").write_text("s1\ns29\n")
    run("blastdb_aliastool", "-seqid_file_in", "ids", "-seqid_file_out", "ids.bsl", folder=folder)
    aliases = {
        "some": ["-dblist", "volumes.00 volumes.01"],
        "subset": ["-db", "volumes", "-seqidlist", "ids.bsl"],
    }
    for name, content in aliases.items():
        run("blastdb_aliastool", *content, "-dbtype", "nucl", "-out", name, "-title", name, folder=folder)
    (folder / "q.fa").write_bytes(b"".join(records([*GENES[:2], GENES[29]], b"q%d")))
    return folder


@pytest.mark.parametrize(("name", "misses"), [("volumes", 0), ("some", 1), ("subset", 1)])
def test_volumes_and_aliases_give_the_serial_report_from_scratch_too(parts, tmp_path, name, misses):
    job = ["blastn", "q.fa", name, "-outfmt 0"]
    expected = serial(*job, folder=parts)
    assert expected.count(b"No hits found") == misses
    assert result(parts, tmp_path / "out", *job, "--scratch", tmp_path / "local") == [expected]


def test_an_alias_of_some_volumes_may_be_on_a_server(parts, tmp_path):
    with web_server() as web:
        web.files.update({f"/{path.name}": path.read_bytes() for path in parts.iterdir()})
        found = result(parts, tmp_path, "blastn", "q.fa", f"{web.url}/some", "", no_proxy="127.0.0.1")
    assert found == [serial("blastn", "q.fa", "some", folder=parts)]


def with_format_20(folder):
    """The environment in which blastn takes format 20. Before 2.17, it gives format 10 for it."""
    script = folder / "blastn+"
    real = shlex.quote(tool("blastn"))
    script.write_text(f'#!/bin/bash\nexec {real} "${{@/#20 /10 }}"\n')
    script.chmod(0o755)
    return {} if b" 20 = " in run("blastn", "-help") else {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_format_20_is_merged_under_one_header(lab, tmp_path):
    job, columns = ["blastn", "q.fa", "db/genes"], "delim=; qlen std -qaccver qlen"
    # As BLAST+ 2.17.0 writes it.
    header = b"qlen;saccver;pident;length;mismatch;gapopen;qstart;qend;sstart;send;evalue;bitscore\n"
    found = result(
        lab, tmp_path / "out", *job, f"-outfmt '20 {columns}'", "--batch-len", 1, **with_format_20(tmp_path)
    )
    assert found == [header + serial(*job, f"-outfmt '10 {columns}'", folder=lab)]
    assert run_json(tmp_path / "out")["samples"]["blast"]["batches"] == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_configuration_and_its_query_list_may_be_saved_on_windows(lab, tmp_path, encoding):
    (tmp_path / "protéines.fa").write_bytes((lab / "q.fa").read_bytes())
    texts = {
        "all.query-list": "# Séries\nprotéines.fa\n",
        "a.ini": "[blast]\n# Müller\nprogram = blastn\ndb = db/genes\nqueries = all.query-list\n"
        "results = trouvé\noptions = -outfmt 6\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
    mpiseq("blast", "--cfg", "a.ini", "--merge", cwd=tmp_path, env={"BLASTDB": str(lab)})
    assert text_of(tmp_path / "trouvé") == serial("blastn", "q.fa", "db/genes", folder=lab)

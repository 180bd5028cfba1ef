"""Queries whose sources are known, and a database with taxids."""

import random
from collections import defaultdict

import pytest

from mpiseq.tools.blast.taxonomy import read_taxonomy
from tests.helpers.blasting import letters_of, make_database, records_in

HUMAN, YEAST, BACTERIA = 9606, 4932, 2
SHARES = {HUMAN: 30, YEAST: 6, BACTERIA: 9, None: 5}


@pytest.fixture(scope="module")
def mixture(data, tmp_path_factory):
    """Mutated pieces of the database's proteins, and random ones. Each is named after its source."""
    folder, rng = tmp_path_factory.mktemp("mixture"), random.Random(1)
    dump = data / "blast" / "taxonomy"
    tree = read_taxonomy(dump)
    taxids = dict(line.split() for line in (dump / "protein_taxids.tsv").read_text().splitlines())
    proteins = defaultdict(list)
    for record in records_in(data / "blast" / "protein_db.fa.gz"):
        taxid = tree.current(int(taxids.get(record.split(b"|")[1].decode(), 0)))
        for source in SHARES.keys() & set(tree.lineage(taxid) if taxid else ()):
            proteins[source] += [record] * (len(letters_of(record)) > 200)
    known = [record for records in proteins.values() for record in records[:150]]
    make_database(folder / "db", known, "prot", "-parse_seqids", "-taxid_map", dump / "protein_taxids.tsv")
    queries = []
    for source, count in SHARES.items():
        for number in range(count):
            letters = rng.choices(b"ACDEFGHIKLMNPQRSTVWY", k=120)
            if source:
                original = letters_of(rng.choice(proteins[source][:150]))[50:170]
                letters = [
                    new if rng.random() < 0.05 else old for old, new in zip(original, letters, strict=True)
                ]
            queries.append(b">%r.%d planted\n%s\n" % (source, number, bytes(letters)))
    rng.shuffle(queries)
    (folder / "mixture.fa").write_bytes(b"".join(queries))
    return ["blastp", folder / "mixture.fa", folder / "db"]


@pytest.fixture
def screening(data):
    return ["--taxonomy", data / "blast" / "taxonomy", "--expect-taxon", HUMAN]

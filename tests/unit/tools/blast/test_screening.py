import gzip
import json
import pickle
import random
from collections import Counter

import pytest

from mpiseq.errors import InputError
from mpiseq.tools.blast.screening import Assignment, Hit, Screen, Tally, parse_taxids
from mpiseq.tools.blast.taxonomy import read_taxonomy

TREE = [
    (1, 1, "no rank", "root"),
    (131567, 1, "no rank", "cellular organisms"),
    (2, 131567, "superkingdom", "Bacteria"),
    (562, 2, "species", "Escherichia coli"),
    (83333, 562, "strain", "Escherichia coli K-12"),
    (2759, 131567, "domain", "Eukaryota"),
    (9604, 2759, "family", "Hominidae"),
    (9606, 9604, "species", "Homo sapiens"),
    (63221, 9606, "subspecies", "Homo sapiens neanderthalensis"),
    (9598, 9604, "species", "Pan troglodytes"),
]


def write_dump(folder, tree=TREE, merged=((662101, 562), (5, 404))):
    def write(name, rows):
        (folder / name).write_text("".join("\t|\t".join(map(str, row)) + "\t|\n" for row in rows))

    write("nodes.dmp", [(taxid, parent, rank, "") for taxid, parent, rank, _ in tree])
    kinds = (("other ", "synonym"), ("", "scientific name"))
    write("names.dmp", [(taxid, start + name, "", kind) for taxid, *_, name in tree for start, kind in kinds])
    write("merged.dmp", merged)
    return folder


@pytest.fixture(scope="module")
def taxonomy(tmp_path_factory):
    return pickle.loads(pickle.dumps(read_taxonomy(write_dump(tmp_path_factory.mktemp("dump")))))


def test_a_dump_gives_names_ranks_lineages_and_merged_taxids(taxonomy):
    assert (taxonomy.name(562), taxonomy.rank(562)) == ("Escherichia coli", "species")
    assert taxonomy.lineage(83333) == [1, 131567, 2, 562, 83333]
    assert [taxonomy.current(taxid) for taxid in (562, 662101, 5, 0, 10**30)] == [562, 562, None, None, None]


@pytest.mark.parametrize("seed", range(5))
def test_the_common_ancestor_is_the_last_taxon_in_every_lineage(tmp_path, seed):
    rng = random.Random(seed)
    taxids = rng.sample(range(1, 1 << 32), 300)
    lineages = {taxids[0]: [taxids[0]]}
    for place, taxid in enumerate(taxids[1:], 1):
        lineages[taxid] = [*lineages[rng.choice(taxids[max(0, place - 1 - 4 * seed) : place])], taxid]
    tree = [(taxid, line[-2:][0], "no rank", f"taxon {taxid}") for taxid, line in lineages.items()]
    taxonomy = read_taxonomy(write_dump(tmp_path, rng.sample(tree, len(tree))))
    for _ in range(100):
        some = rng.choices(taxids, k=rng.randint(1, 4))
        shared = [taxid for taxid in lineages[some[0]] if all(taxid in lineages[other] for other in some)]
        assert taxonomy.lowest_common_ancestor(some) == shared[-1]
        assert taxonomy.name(some[0]) == f"taxon {some[0]}"


def test_the_real_dump_is_read(data):
    taxonomy = read_taxonomy(data / "blast" / "taxonomy")
    assert taxonomy.name(taxonomy.lowest_common_ancestor([9606, 10090])) == "Euarchontoglires"
    assert taxonomy.name(taxonomy.lowest_common_ancestor([9606, 562])) == "cellular organisms"


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_line_ends_do_not_change_a_dump(tmp_path, line_end):
    expected = read_taxonomy(write_dump(tmp_path))
    for path in tmp_path.glob("*.dmp"):
        path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert read_taxonomy(tmp_path) == expected


def test_a_dump_may_be_compressed_or_saved_on_windows(tmp_path):
    nodes, names = write_dump(tmp_path) / "nodes.dmp", tmp_path / "names.dmp"
    names.write_bytes(b"\xef\xbb\xbf" + names.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (tmp_path / "nodes.dmp.gz").write_bytes(gzip.compress(nodes.read_bytes()))
    nodes.unlink()
    (tmp_path / "merged.dmp").unlink()
    assert read_taxonomy(tmp_path).name(9598) == "Pan troglodytes"


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ([], "nodes.dmp is empty"),
        ([*TREE, TREE[3]], "taxon 562 is listed twice"),
        ([*TREE, (7, 8, "genus", "x")], "taxon 7 has a parent that is not listed"),
        ([*TREE, (7, 8, "genus", "x"), (8, 7, "genus", "y")], "taxon 7 does not descend"),
        ([*TREE, (7, 7, "genus", "x")], "taxon 7 does not descend"),
        ([(7, 8, "genus", "x"), (8, 7, "genus", "y")], "taxon 7 does not descend"),
        ([*TREE, ("x7", 1, "genus", "x")], "line 11: 'x7' is not a taxid"),
    ],
)
def test_a_dump_that_is_no_tree_is_refused(tmp_path, tree, message):
    with pytest.raises(InputError, match=message):
        read_taxonomy(write_dump(tmp_path, tree))


def test_names_that_are_cut_short_or_missing_are_refused(tmp_path):
    names = write_dump(tmp_path) / "names.dmp"
    lines = names.read_text().splitlines(keepends=True)
    for text, message in [
        ("".join(lines[:-1]), "9598 has no scientific name"),
        ("1\t|\tro", "line 1: expected 4"),
        ("x" * (2 << 20), "line 1 has 1 MiB or more"),
    ]:
        names.write_text(text)
        with pytest.raises(InputError, match=message):
            read_taxonomy(tmp_path)
    names.unlink()
    with pytest.raises(InputError, match=r"not a folder with names\.dmp"):
        read_taxonomy(tmp_path)


@pytest.mark.parametrize(
    ("hits", "assignment"),
    [
        ([], (0, 0, 0, 0)),
        ([("9606", 100), ("9598", 89.9)], (9606, 100, 1, 0)),
        ([("9598", 27.9), ("9606", 31)], (9604, 31, 2, 0)),
        ([("9606;562", 50)], (131567, 50, 1, 0)),
        ([("662101", 50), ("83333", 50)], (562, 50, 2, 0)),
        ([("N/A", 100), ("0", 99), ("404", 99), ("9606", 95)], (9606, 100, 4, 3)),
        ([("N/A", 100), ("562", 40)], (0, 100, 1, 1)),
    ],
)
def test_a_query_gets_the_ancestor_of_its_best_hits(taxonomy, hits, assignment):
    assert Screen(taxonomy).assign([Hit(parse_taxids(ids), score) for ids, score in hits]) == assignment


def test_only_a_taxon_off_the_expected_line_is_foreign(taxonomy):
    screen = Screen(taxonomy, expected=9606)
    tally = Tally(Counter({9606: 1, 63221: 2, 9598: 10, 2: 20, 9604: 100, 1: 200, 0: 400}))
    assert screen.verdicts(tally) == {"expected": 3, "foreign": 30, "unidentified": 700}
    assert screen.header() + screen.row("q1", Assignment(562, 1234567.0, 2)) + screen.row(
        "q2", Assignment()
    ) == (
        "status\tquery\ttaxid\trank\tname\tbit_score\tbest_hits\tverdict\n"
        "C\tq1\t562\tspecies\tEscherichia coli\t1234567\t2\tforeign\n"
        "U\tq2\t0\tno rank\tunclassified\t0\t0\tunidentified\n"
    )
    assert Screen(taxonomy, expected=662101).verdict(83333) == "expected"
    with pytest.raises(InputError, match="no taxon 404"):
        Screen(taxonomy, expected=404)


def test_batches_add_up_to_a_kraken_report(taxonomy):
    total = Tally()
    for taxids in ([9606, 83333, 0, 9598], [9606, 9604, 0, 9606]):
        batch = Tally()
        for taxid in taxids:
            batch.count(Assignment(taxid, best_hits=int(taxids[1] == 9604)))
        total.add(Tally.from_json(json.loads(json.dumps(batch.to_json()))))
    assert total.unplaced == 1
    assert Screen(taxonomy).kraken_report(total).splitlines() == [
        " 25.00\t2\t2\tU\t0\tunclassified",
        " 75.00\t6\t0\tR\t1\troot",
        " 75.00\t6\t0\tR1\t131567\t  cellular organisms",
        " 62.50\t5\t0\tD\t2759\t    Eukaryota",
        " 62.50\t5\t1\tF\t9604\t      Hominidae",
        " 37.50\t3\t3\tS\t9606\t        Homo sapiens",
        " 12.50\t1\t1\tS\t9598\t        Pan troglodytes",
        " 12.50\t1\t0\tD\t2\t    Bacteria",
        " 12.50\t1\t0\tS\t562\t      Escherichia coli",
        " 12.50\t1\t1\tS1\t83333\t        Escherichia coli K-12",
    ]

"""Reading gVCFs: other callers' real ones, files as they are saved, and damaged ones."""

import contextlib
import gzip
import random

import pytest

from mpiseq.errors import InputError, UsageError
from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.vcf import gvcf
from tests.helpers import joining
from tests.helpers.joining import BASES, Row, among_blocks, block, join, join_files, variant, write_gvcf

LINES = among_blocks(variant(3, "T", "C", "0|1", PS=3, SB="1,2,3,4"), variant(6, "GAAAC", "G"))
TRIO = "father", "mother", "son"


def rows_in(path):
    text = gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()
    return [Row.of(line.rstrip()) for line in text.splitlines() if not line.startswith("#")]


def test_gatks_gvcfs_give_gatks_joint_calls(data):
    folder = data / "ceph-trio"
    reference = Reference(folder / "ref.fa", [Contig("trio", 29_059)])
    ours = join_files(reference, [folder / f"gatk/{name}.g.vcf.gz" for name in TRIO], region_length=1000).rows
    theirs = rows_in(folder / "gatk/joint.vcf.gz")
    assert len(theirs) == 18
    for own, gatk in zip(ours, theirs, strict=True):
        assert str(own) == str(gatk)
        for key in "AD", "DP", "PL", "PS":
            assert own.field(key) == gatk.field(key)
        for key in "AC", "AN", "MQ", "SOR":
            assert own.info[key] == gatk.info[key] or float(own.info[key]) == float(gatk.info[key])


def in_bases(row):
    """Its genotypes, whatever the order of its alleles."""
    alleles = {str(number): allele for number, allele in enumerate([row.ref, *row.alts.split(",")])}
    return (
        row.position,
        row.ref,
        *(tuple(sorted(alleles.get(n, n) for n in gt.split("/"))) for gt in row.field("GT")),
    )


@pytest.mark.parametrize(
    ("case", "same", "only_ours"),
    [
        ("deepvariant2", 10, []),
        ("dv_1000G_chr21_5583275", 1, []),
        (
            "deepvariant",
            6,
            [
                "11000381 AG A ./. 1/1",
                "17539054 TTACGCATGCTT T 1/1 0/0",
                "17539056 ACG A,* 2/2 1/1",
                "17539060 ATG A,* 2/2 1/1",
            ],
        ),
        ("dv_1000G_chr17_2517459", 0, ["2517456 GAAA G ./. 0/1", "2517459 A G,* 0/1 0/2"]),
        (
            "dv_1000G_chr17_8375536",
            0,
            ["8375536 ATT GTT,AT,A 2/3 1/1 0/0", "8375537 T G,* 2/2 0/0 1/1", "8375538 T C,* 0/2 0/0 1/1"],
        ),
    ],
)
def test_deepvariants_gvcfs_give_glnexuss_calls_except_where_variants_overlap(
    data, tmp_path, case, same, only_ours
):
    folder = data / "glnexus-cases" / case
    reference, paths, offset = joining.stand_in_reference(tmp_path, sorted(folder.glob("*.g.vcf")))
    ours = [row._replace(position=row.position + offset) for row in join_files(reference, paths).rows]
    theirs = set(map(in_bases, rows_in(folder / "expected.vcf")))
    assert [str(row) for row in ours if in_bases(row) not in theirs] == only_ours
    assert len(ours) == same + len(only_ours)


@pytest.fixture
def reference(tmp_path):
    return joining.write_reference(tmp_path, {"b": "ACGT", "c": BASES})


@pytest.fixture
def path(tmp_path):
    return write_gvcf(tmp_path / "S.g.vcf", "S", LINES, [f"##contig=<ID=c,length={len(BASES)}>"])


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda text: bgzf.compress(text) + bgzf.EOF,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\t\n\n"),
        lambda text: text.replace(b"<NON_REF>", b"<*>"),
        lambda text: text.replace(b"##contig", b"##contig=<ID=decoy,length=5>\n##contig"),
    ],
)
def test_a_file_as_it_is_saved_gives_the_same(reference, path, save):
    clean = join_files(reference, [path])
    path.write_bytes(save(path.read_bytes()))
    assert join_files(reference, [path]) == clean


def test_batches_may_end_anywhere(reference, path, monkeypatch):
    clean = join_files(reference, [path])
    monkeypatch.setattr(gvcf, "_BATCH_BYTES", 1)
    assert join_files(reference, [path], region_length=3) == clean


def test_a_block_may_have_gq_in_place_of_pl(tmp_path):
    reblocked = "c\t1\t.\tG\t<NON_REF>\t.\t.\tEND=40\tGT:DP:GQ\t0/0:25:40"
    (row, _) = join(tmp_path, LINES, [reblocked]).rows
    assert (row.samples[1]["GT"], row.samples[1]["DP"], row.samples[1]["PL"]) == ("0/0", "25", "0,40,80")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"", "is empty"),
        (lambda text: b"BCF\2\2" + text, "is BCF"),
        (lambda text: text[:30], "is cut short in its header"),
        (lambda text: text[:-1], "line 8: it has no end, so the file is cut short"),
        (lambda text: gzip.compress(text)[:-9], "is cut short or damaged"),
        (bgzf.compress, "end-of-file block is missing"),
        (lambda text: text.replace(b"\tS\n", b"\tS\tT\n"), "has 2 samples"),
        (lambda text: text.replace(b"length=40", b"length=41"), "'c' has 41 bases, but 40 in the reference"),
        (lambda text: text.replace(b"ID=c", b"ID=chrc"), "the reference calls it 'c'"),
        (lambda text: text + block(contig="d").encode() + b"\n", "names the contig 'd'"),
        (lambda text: text + block(1, 4, contig="b").encode() + b"\n", "line 9: its contig comes before"),
        (lambda text: text + block().encode() + b"\n", "line 9: it lies before the line above"),
        (lambda text: text.replace(b"END=40", b"END=41"), "line 8: it ends beyond the reference's contig"),
        (lambda text: text.replace(b"END=2", b"END=x"), "line 4: its END is not"),
        (lambda text: text.replace(b"0|1", b"0|3"), "line 5: its GT names an allele that it lacks"),
        (lambda text: text.replace(b",500", b""), "line 5: its PL does not have a number for each genotype"),
        (lambda text: text.replace(b"10,10,0", b"10,10"), "line 5: its AD does not have"),
        (lambda text: text.replace(b"AD:PL", b"AD:GL"), "line 5: a variant needs PL"),
        (lambda text: text.replace(b"\tG,", b"\t<DEL>,"), "line 7: an allele is neither bases"),
        (lambda text: text.replace(b"c\t3\t.", b"c\t3"), "line 5: it has fewer than 10 columns"),
        (lambda text: b"\n".join(x for x in text.split(b"\n") if b"END" not in x), "has no reference blocks"),
    ],
)
def test_a_bad_file_is_refused_by_name(reference, path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message) as raised:
        join_files(reference, [path])
    assert str(path) in str(raised.value)


def test_a_repeated_sample_is_refused_with_both_files(reference, path, tmp_path):
    with pytest.raises(InputError, match=r"the sample S is in both \S+/S.g.vcf and \S+/again.g.vcf"):
        join_files(reference, [path, write_gvcf(tmp_path / "again.g.vcf", "S", LINES)])
    with pytest.raises(InputError, match="of the sample S, is given twice"):
        join_files(reference, [path, path])


@pytest.mark.parametrize("seed", range(4))
def test_mangled_lines_are_joined_or_refused(reference, path, tmp_path, seed):
    rng, text, other = random.Random(seed), path.read_bytes(), write_gvcf(tmp_path / "T.g.vcf", "T", LINES)
    pieces = [
        b"",
        b"9" * 18,
        b"65535",
        b"<*>",
        b"<NON_REF>",
        b"/1" * 31,
        *(bytes([c]) for c in b"\t\n\0,:./|*012AN"),
    ]
    joined = 0
    for _ in range(200):
        mangled = bytearray(text)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(text.index(b"\nc\t"), len(mangled))
            mangled[at : at + rng.randint(0, 2)] = rng.choice(pieces)
        path.write_bytes(mangled)
        with contextlib.suppress(InputError):
            joined += bool(join_files(reference, [path, other], region_length=rng.choice([7, 100])).rows)
    assert 0 < joined < 200


def test_a_list_names_files_from_its_own_folder(path, tmp_path):
    (listing := tmp_path / "cohort").write_text(f'# Ours\r\n\r\n S.g.vcf \r\n"{path}"', "utf-16")
    (odd := tmp_path / "odd name").write_bytes(path.read_bytes())
    assert gvcf.expand_lists([odd, listing]) == [odd, path, path]
    listing.write_text("S.g.vcf\nT.g.vcf\n")
    with pytest.raises(InputError, match=r"cohort, line 2: cannot read \S+/T.g.vcf: No such file"):
        gvcf.expand_lists([listing])
    with pytest.raises(UsageError, match="is a folder or a pipe"):
        gvcf.expand_lists([tmp_path])

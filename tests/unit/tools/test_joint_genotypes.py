"""Genotypes under the cohort's prior, and a child's under its parents'."""

import pytest

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.tools.inheritance import Chromosome, Inheritance
from mpiseq.tools.joint.families import Families
from tests.helpers.joining import BASES, HET, HOM, among_blocks, block, join, variant


def snp(gt="0/1", pl=HET, contig="c", **options):
    ploidy = gt.count("/") + 1
    line = variant(3, "T", "C", gt, pl, contig=contig, **options)
    return among_blocks(line, contig=contig, pl="0" + ",90" * ploidy)


def first_genotype(folder, *samples):
    (row,) = join(folder, *samples).rows
    return row.samples[0]["GT"]


PLAIN, WEAK = [block()], "48,0,200,300,300,500"


def test_one_read_of_an_allele_is_a_heterozygote_where_it_is_rare_and_a_homozygote_where_it_is_not(tmp_path):
    one_read = snp("1/1", "38,3,0,38,3,38")
    assert first_genotype(tmp_path, one_read, snp(), *[PLAIN] * 20) == "0/1"
    assert first_genotype(tmp_path, one_read, *[snp("1/1", HOM)] * 20) == "1/1"


def test_an_unsure_block_is_a_heterozygote_where_the_allele_is_common(tmp_path):
    unsure = [block(pl="0,0,200", depth=7)]
    assert first_genotype(tmp_path, unsure, snp(), *[PLAIN] * 20) == "0/0"
    assert first_genotype(tmp_path, unsure, *[snp()] * 20) == "0/1"


def test_gq_is_the_chance_of_being_wrong_under_hardy_and_weinberg(tmp_path):
    (row,) = join(tmp_path, [block(pl="0,30,300")], *[snp()] * 200).rows
    assert row.samples[0]["GQ"] == "27"  # At a frequency of a half, heterozygotes are twice as common.


def test_weak_calls_add_up_to_a_site(tmp_path):
    weak = snp(pl=WEAK, filters="LowQual")
    assert not join(tmp_path, weak, PLAIN).rows
    assert not join(tmp_path, *[weak] * 3).rows
    assert join(tmp_path, *[weak] * 4).calls == ["3 T C 0/1 0/1 0/1 0/1"]
    assert join(tmp_path, weak, snp(), PLAIN).calls == ["3 T C 0/1 0/1 0/0"]


def test_a_large_cohort_does_not_take_away_what_a_samples_caller_passed(tmp_path):
    like_deepvariant = snp(pl="14,0,40,990,990,990", qual=14.2, filters="PASS")
    assert first_genotype(tmp_path, like_deepvariant, *[PLAIN] * 300) == "0/1"


@pytest.mark.parametrize(
    ("alts", "gt", "pl"), [("C", "1/1", HOM), ("C,G", "1/2", "600,300,300,300,0,300,600,300,300,600")]
)
def test_nor_a_rare_genotype_that_might_be_an_artefact(tmp_path, alts, gt, pl):
    passed = among_blocks(variant(3, "T", alts, gt, pl, filters="PASS", info="AQ=8"))
    (row,) = join(tmp_path, passed, *[PLAIN] * 300).rows
    assert row.samples[0]["GT"] == gt
    assert 7 <= int(row.samples[0]["GQ"]) <= 9


def test_a_filtered_carrier_of_a_rare_allele_has_no_call(tmp_path):
    assert first_genotype(tmp_path, snp("1/1", HOM, filters="StrayReads"), snp(), *[PLAIN] * 50) == "./."


def test_an_allele_that_most_carriers_filtered_is_an_artefact(tmp_path):
    false, passed = snp(filters="StrandBias", info="AQ=0"), snp(filters="PASS", info="AQ=30")
    (row,) = join(tmp_path, false, false, passed).rows
    assert (str(row), row.filters) == ("3 T C 0/1 0/1 0/1", "Artefact")
    (row,) = join(tmp_path, false, passed, passed).rows
    assert (str(row), row.filters) == ("3 T C 0/1 0/1 0/1", "PASS")
    assert int(row.samples[0]["GQ"]) < 25 < int(row.samples[1]["GQ"])


def test_one_passing_call_among_many_faint_ones_is_an_artefact(tmp_path):
    faint = snp(pl="25,0,200,300,300,500", qual=10, filters="LowQual")
    lucky = snp(pl="40,0,200,300,300,500", qual=25, filters="PASS")
    assert [row.filters for row in join(tmp_path, lucky, faint, faint).rows] == ["PASS"]
    assert [row.filters for row in join(tmp_path, lucky, faint, faint, faint).rows] == ["Artefact"]


def test_an_artefact_does_not_filter_the_true_allele_beside_it(tmp_path):
    rows = join(tmp_path, snp(filters="Imbalance"), among_blocks(variant(3, "T", "G"))).rows
    assert [(str(row), row.filters) for row in rows] == [
        ("3 T G 0/0 0/1", "PASS"),
        ("3 T C 0/1 0/0", "Artefact"),
    ]


def person(genotype, contig):
    sure = {"0/1": HET, "1/1": HOM, "1": "400,0,400"}
    blocks = {"0/0": "0,120,1200", "0": "0,600", "./.": "0,0,0"}
    return (
        snp(genotype, sure[genotype], contig)
        if genotype in sure
        else [block(pl=blocks[genotype], contig=contig)]
    )


def verdict(folder, child, father, mother, contig="c", sex=1):
    """The child's ME, and whether its DNQ is high."""
    samples = [person(genotype, contig) for genotype in (child, father, mother)]
    joined = join(folder, *samples, sequences={contig: BASES}, ped=f"F S0 S1 S2 {sex} 0\n")
    (row,), (counts,) = joined
    error, score = row.samples[0].get("ME"), row.samples[0].get("DNQ")
    assert counts[1:] == [error == "1", float(score or 0) >= 10]
    assert row.field("ME")[1:] == [".", "."]
    return error, score and float(score) > 20


FINE, NEW, UNCHECKED = ("0", False), ("1", True), (None, None)


@pytest.mark.parametrize(
    ("trio", "expected"),
    [
        ("0/1 0/0 0/0", NEW),
        ("0/1 0/1 0/0", FINE),
        ("0/0 0/1 0/1", FINE),
        ("1/1 0/1 1/1", FINE),
        ("0/0 1/1 0/0", ("1", False)),
        ("0/1 1/1 1/1", ("1", False)),
        ("0/1 ./. 0/0", ("0", None)),
        ("1/1 ./. 0/0", ("1", None)),
        ("./. 0/1 0/0", UNCHECKED),
    ],
)
def test_autosomes(tmp_path, trio, expected):
    assert verdict(tmp_path, *trio.split()) == expected


@pytest.mark.parametrize(
    ("contig", "sex", "trio", "expected"),
    [
        ("chrX", 1, "1 0 0/1", FINE),
        ("chrX", 1, "0 1 0/0", FINE),
        ("chrX", 1, "1 1 0/0", NEW),
        ("chrX", 1, "1 ./. 0/0", NEW),
        ("X", 1, "1/1 0/0 0/1", FINE),
        ("X", 1, "1/1 0/0 0/0", NEW),
        ("X", 1, "0/1 0/0 0/0", UNCHECKED),
        ("chrX", 2, "0/1 1 0/0", FINE),
        ("chrX", 2, "0/1 0 0/0", NEW),
        ("chrX", 2, "0/0 1 0/0", ("1", False)),
        ("chrX", 0, "0/1 0 0/0", UNCHECKED),
        ("chrY", 1, "1 1 ./.", FINE),
        ("chrY", 1, "1 0 ./.", NEW),
        ("chrY", 2, "0/1 0 0/0", UNCHECKED),
        ("MT", 1, "1/1 0/0 1/1", FINE),
        ("chrM", 2, "1/1 1/1 0/0", NEW),
    ],
)
def test_x_y_and_mitochondria(tmp_path, contig, sex, trio, expected):
    assert verdict(tmp_path, *trio.split(), contig, sex) == expected


def test_x_is_an_autosome_where_a_male_who_has_one_x_elsewhere_has_two(tmp_path):
    def male(*lines):
        return [*among_blocks(*lines, contig="X", length=20), block(21, pl="0,600", contig="X")]

    snp_on_x = variant(3, "T", "C", contig="X")
    samples = male(snp_on_x), male(snp_on_x), [block(contig="X")]
    (row,) = join(tmp_path, *samples, sequences={"X": BASES}, ped="F S0 S1 S2 1 0\n").rows
    assert row.samples[0]["ME"] == "0"


def test_the_human_pseudoautosomal_regions_are_autosomes():
    stretches = Inheritance([Contig("chr1", 9), Contig("chrX", 156_040_895)]).stretches(
        Interval(1, 0, 3_000_000)
    )
    assert [(part.end, kind) for part, kind in stretches] == [
        (10_000, Chromosome.X),
        (2_781_479, Chromosome.AUTOSOME),
        (3_000_000, Chromosome.X),
    ]


def test_the_score_falls_with_a_parents_depth_the_alleles_frequency_and_its_doubt(tmp_path):
    def score(child, father, *others):
        (row,) = join(tmp_path, child, father, PLAIN, *others, ped="F S0 S1 S2 1 0\n").rows
        return float(row.samples[0]["DNQ"])

    assert score(snp(), PLAIN) == pytest.approx(
        40, abs=0.1
    )  # 80 for the mutation, against 90 + 30 for a parent's.
    assert score(snp(), [block(pl="0,30,300")]) == pytest.approx(-17, abs=0.1)
    assert score(snp(), PLAIN, snp(), PLAIN) < 20
    assert score(snp(filters="PASS", info="AQ=12"), PLAIN) == 12
    assert score(snp(filters="ReadEnds", info="AQ=0"), PLAIN) == -99
    assert score(snp(), snp()) == pytest.approx(-77, abs=0.1)


def test_a_pedigree_of_other_people_is_refused_and_absent_ones_are_named(tmp_path):
    (ped := tmp_path / "family.ped").write_text("F kid dad mum 0 0\n")
    with pytest.raises(
        InputError, match=r"has no child who is in the cohort with a parent\. It names kid, and"
    ):
        Families(ped, ["Kid", "dad"])
    absent, sexless = Families(ped, ["kid", "mum"]).warnings
    assert absent.endswith("not in the cohort: dad.")
    assert "no sex for kid" in sexless

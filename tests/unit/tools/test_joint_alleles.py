"""Joining gVCF lines: one spelling for each allele, and what each sample says of the others' alleles."""

import random
from itertools import combinations_with_replacement

import pytest

from mpiseq.errors import InputError
from tests.helpers.joining import BASES, HET, HOM, HOM_REF, among_blocks, block, join, variant

PLAIN = [block()]
TWO_ALTS = "600,300,300,300,0,300,600,300,300,600"


def alone(*arguments, **options):
    return among_blocks(variant(*arguments, **options))


def test_a_sample_without_the_variant_has_its_blocks_figures(tmp_path):
    (row,) = join(tmp_path, alone(3, "T", "C"), [block(pl="0,45,450", depth=15)]).rows
    assert str(row) == "3 T C 0/1 0/0"
    assert row.field("AD") == ["10,10", "15,0"]
    assert row.field("DP") == ["20", "15"]
    assert row.field("PL") == ["200,0,200", "0,45,450"]
    assert (row.qual, row.filters) == (170, "PASS")
    assert row.info == {"AC": "1", "AF": "0.25", "AN": "4", "DP": "35", "QD": "8.5"}


@pytest.mark.parametrize(
    "lines",
    [
        [block(4)],
        [block(1, 2)],
        [block(pl="0,0,0", depth=0)],
        [block(pl="0,3,29", depth=0)],
        [block(pl="0,0,0")],
        [block(pl="30,0,400", gt="./.")],
        alone(3, "T", "C", "0/0", "0,0,0,0,0,0"),
        alone(3, "T", "C", "1/1", "45,3,0,45,3,45", AD="0,0,0", DP=0),
        alone(3, "T", "C", "./.", "0,0,0"),
    ],
)
def test_no_coverage_is_no_call(tmp_path, lines):
    (row,) = join(tmp_path, alone(3, "T", "C"), lines).rows
    assert str(row) == "3 T C 0/1 ./."
    assert list(row.samples[1]) == ["GT", "AD", "DP", "GQ", "PL"]
    assert (row.info["AN"], row.samples[1]["GQ"]) == ("2", "0")


def test_an_allele_that_a_line_lacks_has_the_likelihoods_of_non_ref(tmp_path):
    (row,) = join(tmp_path, alone(3, "T", "C", "1/1", "400,41,0,402,43,404"), alone(3, "T", "G")).rows
    assert str(row) == "3 T C,G 1/1 0/2"
    assert row.field("PL") == ["400,41,0,402,43,404", "200,300,500,0,300,200"]
    assert row.field("AD") == ["10,10,0", "10,0,10"]


@pytest.mark.parametrize(
    ("position", "ref", "alt"),
    [
        (18, "GCA", "G"),
        (18, "GCACA", "GCA"),
        (20, "ACA", "A"),
        (24, "ACA", "A"),
        (23, "CACAG", "CAG"),
        (21, "cac", "c"),
    ],
)
def test_every_spelling_of_a_deletion_is_one_allele(tmp_path, position, ref, alt):
    assert join(tmp_path, alone(18, "GCA", "G"), alone(position, ref, alt)).calls == ["18 GCA G 0/1 0/1"]


def test_every_spelling_of_an_insertion_is_one_allele(tmp_path):
    samples = alone(18, "G", "GCA"), alone(21, "C", "CAC"), alone(26, "AG", "ACAG")
    assert join(tmp_path, *samples).calls == ["18 G GCA 0/1 0/1 0/1"]


def test_an_indel_is_not_moved_over_its_samples_other_variant(tmp_path):
    lines = among_blocks(variant(14, "T", "G"), variant(16, "TT", "T"))
    assert join(tmp_path, lines).calls == ["14 T G 0/1", "15 TT T 0/1"]


@pytest.mark.parametrize("region_length", [1, 100])
def test_an_indel_is_moved_over_a_line_that_calls_nothing(tmp_path, region_length):
    lines = among_blocks(variant(14, "T", "G", "0/0", HOM_REF), variant(16, "TT", "T"))
    assert join(tmp_path, lines, region_length=region_length).calls == ["12 CT C 0/1"]


def test_reads_of_an_allele_that_is_not_on_the_line_are_not_the_references(tmp_path):
    false = {"gt": "1/1", "pl": HOM, "AD": "1,30,0", "filters": "StrandBias"}
    rows = join(
        tmp_path, alone(8, "A", "T"), alone(8, "A", "G", **false), alone(6, "GAAAC", "G", **false)
    ).rows
    assert [row.field("AD") for row in rows if row.alts == "T"] == [["10,10", "1,0", "1,0"]]


def test_deepvariants_placeholder_counts_as_the_lines_depth(tmp_path):
    line = variant(3, "T", "G", "0/0", "0,20,30,990,990,990", AD="2,2,0").replace("<NON_REF>", "<*>")
    (row,) = join(tmp_path, among_blocks(line), alone(3, "T", "C")).rows
    assert row.field("PL")[0] == "0,12,120"


def test_an_indel_at_the_start_of_a_contig_keeps_the_base_after_it(tmp_path):
    sequences = {"b": "TTTTG", "c": BASES}
    assert join(tmp_path, alone(1, "GC", "C"), sequences=sequences).calls == ["1 GC C 0/1"]


def test_alleles_that_start_together_share_the_longest_ref(tmp_path):
    samples = alone(12, "C", "A"), alone(12, "CTT", "C", "1/1", HOM), alone(12, "C", "CT")
    assert join(tmp_path, *samples).calls == ["12 CTT C,ATT,CTTT 0/2 1/1 0/3"]


def test_a_base_under_a_deletion_is_a_star(tmp_path):
    samples = alone(6, "GAAAC", "G"), alone(6, "GAAAC", "G", "1/1", HOM), alone(8, "A", "T"), PLAIN
    deletion, snp = join(tmp_path, *samples).rows
    assert str(deletion) == "6 GAAAC G 0/1 1/1 0/0 0/0"
    assert str(snp) == "8 A T,* 0/2 2/2 0/1 0/0"
    assert snp.field("PL")[0] == "200,300,500,0,300,200"


def test_the_ways_to_write_a_snp_across_from_a_deletion_agree(tmp_path):
    ours = alone(6, "GAAAC", "G,GATAC", "1/2", TWO_ALTS)
    gatk = among_blocks(variant(6, "GAAAC", "G"), variant(8, "A", "T,*", "1/2", TWO_ALTS))
    deepvariant = among_blocks(variant(6, "GAAAC", "G"), variant(8, "A", "T"))
    assert join(tmp_path, ours, gatk, deepvariant).calls == ["6 GAAAC G 0/1 0/1 0/1", "8 A T,* 1/2 1/2 1/2"]


def test_a_deletion_that_is_not_in_the_cohort_leaves_no_star(tmp_path):
    weak = alone(6, "GAAAC", "G", pl="35,0,300,300,300,500")
    assert join(tmp_path, weak, alone(8, "A", "T")).calls == ["8 A T 0/0 0/1"]


def test_a_split_multiallelic_line_is_one_genotype_again(tmp_path):
    assert join(tmp_path, among_blocks(variant(3, "T", "C"), variant(3, "T", "G"))).calls == ["3 T C,G 1/2"]


def test_a_run_of_snps_is_split_and_keeps_its_phase(tmp_path):
    rows = join(tmp_path, alone(2, "CTA", "GTC"), alone(4, "A", "C")).rows
    assert list(map(str, rows)) == ["2 C G 0|1 0/0", "4 A C 0|1 0/1"]
    assert [row.field("PS") for row in rows] == [["2", "."]] * 2


@pytest.mark.parametrize("phase", [{"gt": "1|0", "PS": 2}, {"gt": "0/1", "PGT": "1|0", "PID": "2_C_G"}])
def test_phase_follows_the_alleles_to_their_new_numbers(tmp_path, phase):
    (row,) = join(tmp_path, alone(3, "T", "C", "1/1", HOM), alone(3, "T", "G", **phase)).rows
    assert (str(row), row.field("PS")) == ("3 T C,G 1/1 2|0", [".", "2"])


def test_each_sample_keeps_its_ploidy(tmp_path):
    tetraploid = "300,90,0,90,300" + ",400" * 10
    samples = (
        alone(3, "T", "C", "1", "300,0,300"),
        [block(pl="0,300")],
        alone(3, "T", "C", "0/0/1/1", tetraploid),
    )
    (row,) = join(tmp_path, *samples, PLAIN, [block(pl="0,40,90,170,900")]).rows
    assert str(row) == "3 T C 1 0 0/0/1/1 0/0 0/0/0/0"
    assert row.field("PL") == ["300,0", "0,300", "300,90,0,90,300", "0,90,900", "0,40,80,120,900"]
    assert row.info["AN"] == "12"


def test_alleles_beyond_a_lines_limit_get_a_further_line(tmp_path):
    alts = ["T" + "G" * length + "C" for length in range(40)]
    first, second = join(tmp_path, *(alone(3, "T", alt) for alt in alts)).rows
    assert first.alts.split(",") + second.alts.split(",") == alts
    assert first.field("GT") == [f"0/{number}" for number in range(1, 32)] + ["0/0"] * 9
    assert second.field("GT") == ["0/0"] * 31 + [f"0/{number}" for number in range(1, 10)]


def test_a_ref_that_is_not_the_references_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"S1.g.vcf has the REF GA at c:3, where the reference has TA\. "):
        join(tmp_path, PLAIN, alone(3, "GA", "G"))


def random_sample(rng, sequences, pool):
    """Its lines, and the alleles of each as they would change the reference."""
    lines, changed = [], {}
    for name, bases in sequences.items():
        own, free, ploidy = [], 1, rng.choice([1, 2, 2, 3])
        for position, ref, alt in pool[name]:
            if position > free and rng.random() < 0.4:
                copies = rng.randint(1, ploidy)
                called = (0,) * (ploidy - copies) + (1,) * copies
                genotypes = sorted(combinations_with_replacement(range(3), ploidy), key=lambda g: g[::-1])
                pl = ",".join("0" if genotype == called else "300" for genotype in genotypes)
                own.append(variant(position, ref, alt, "/".join(map(str, called)), pl, contig=name))
                changed[name, bases[: position - 1] + alt + bases[position - 1 + len(ref) :], len(own)] = (
                    copies
                )
                free = position + len(ref)
        lines += among_blocks(*own, contig=name, length=len(bases), pl="0" + ",200" * ploidy)
    return lines, changed


@pytest.mark.parametrize("seed", range(12))
def test_random_cohorts_keep_every_call_at_any_region_length(tmp_path, seed):
    rng = random.Random(seed)
    sequences = {name: "".join(rng.choices("AAACGT", k=rng.randint(30, 700))) for name in "abc"}

    def random_change(bases):
        position, gap = rng.randint(2, len(bases) - 1), rng.choice([1, 1, 2, 5, 300])
        base = bases[position - 1]
        deletion = bases[position - 1 : position + gap], base
        return position, *rng.choice(
            [(base, "C" if base == "G" else "G"), deletion, (base, base + "A" * gap)]
        )

    pool = {name: sorted(random_change(bases) for _ in range(40)) for name, bases in sequences.items()}
    samples, changes = zip(*(random_sample(rng, sequences, pool) for _ in range(6)), strict=True)
    rows = join(tmp_path, *samples, sequences=sequences).rows
    for length in 1, 17, 256:
        assert join(tmp_path, *samples, sequences=sequences, region_length=length).rows == rows
    assert [row[:2] for row in rows] == sorted(row[:2] for row in rows)
    for number, changed in enumerate(changes):
        found = []
        for row in rows:
            bases, start = sequences[row.contig], row.position - 1
            assert bases[start:].startswith(row.ref)
            for allele, alt in enumerate(row.alts.split(","), 1):
                if alt != "*" and (copies := row.field("GT")[number].split("/").count(str(allele))):
                    found.append((row.contig, bases[:start] + alt + bases[start + len(row.ref) :], copies))
        assert sorted(found) == sorted((name, text, copies) for (name, text, _), copies in changed.items())


def test_an_uncalled_allele_gets_no_line(tmp_path):
    assert join(tmp_path, alone(3, "T", "C", "0/0", HOM_REF), alone(5, "G", "A", pl=HET)).calls == [
        "5 G A 0/0 0/1"
    ]

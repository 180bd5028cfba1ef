"""The haplotype caller on polyploids, and on minor alleles."""

import argparse
import math

import pytest

from mpiseq.options import values
from tests.helpers import haplotypes as fixtures
from tests.helpers.calling import single_reads
from tests.helpers.haplotypes import BASES, call, fields, spanning, with_snp

plain = fixtures.plain
CHANGED = with_snp(BASES, 200)


@pytest.mark.parametrize(
    ("ploidy", "copies"), [(3, 1), (4, 1), (4, 2), (4, 3), (4, 4), (16, 1), (16, 9), (16, 15)]
)
def test_the_genotype_has_as_many_copies_as_the_reads_show(plain, ploidy, copies):
    reads = single_reads(plain, spanning(20 * (ploidy - copies), BASES), spanning(20 * copies, CHANGED))
    [line] = call(plain, reads, ploidy)
    site, likelihoods = fields(line), fields(line)["PL"].split(",")
    assert (line[6], site["GT"]) == ("PASS", "/".join("0" * (ploidy - copies) + "1" * copies))
    assert (len(likelihoods), likelihoods.index("0"), site["DP"]) == (ploidy + 1, copies, str(20 * ploidy))
    assert float(site["AF"]) == pytest.approx(copies / ploidy, abs=1e-4)


def test_a_tetraploid_may_have_four_alleles(plain):
    reads = single_reads(plain, *(spanning(20, with_snp(BASES, 200, base)) for base in "ACGT"))
    [line] = call(plain, reads, 4)
    assert [fields(line)[key] for key in ("GT", "AD")] == ["0/1/2/3", "20,20,20,20"]
    # The VCF specification's index of a genotype.
    assert fields(line)["PL"].split(",").index("0") == sum(math.comb(2 * k, k + 1) for k in range(4))


def test_a_tetraploids_blocks_have_a_likelihood_for_each_number_of_copies(plain):
    lines = call(plain, single_reads(plain, spanning(40, BASES)), 4, gvcf=True)
    block = fields(next(line for line in lines if line[1] == "151"))
    expected = [-400 * math.log10(1 - copies / 4) for copies in range(4)]
    assert block["GT"] == "0/0/0/0"
    assert list(map(int, block["PL"].split(",")))[:4] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("alternates", "ploidy", "genotype"),
    [(8, 1, None), (20, 1, "0"), (20, 2, "0/0"), (400, 2, "0/1"), (980, 1, "1")],
)
@pytest.mark.parametrize(
    "changed", [(CHANGED, "100M"), (BASES[:200] + BASES[203:], "50M3D50M")], ids=["SNP", "indel"]
)
def test_alleles_from_the_minimum_fraction_pass_with_their_share(
    plain, changed, alternates, ploidy, genotype
):
    reads = single_reads(plain, spanning(1000 - alternates, BASES), spanning(alternates, *changed))
    lines = call(plain, reads, ploidy, min_fraction=0.01)
    assert [(line[6], fields(line)["GT"]) for line in lines] == [("PASS", genotype)] * bool(genotype)
    for line in lines:
        assert fields(line)["AD"] == f"{1000 - alternates},{alternates}"
        assert float(fields(line)["AF"]) == pytest.approx(alternates / 1000, abs=2e-4)
        assert f"AF={fields(line)['AF']};" in line[7]


def test_an_allele_below_the_minimum_fraction_is_judged_as_without_it(plain):
    reads = single_reads(plain, spanning(176, BASES), spanning(24, CHANGED))
    assert [line[6] for line in call(plain, reads, min_fraction=0.25)] == ["Imbalance"]


@pytest.mark.parametrize("text", ["0", "0.0", "1", "5", "5%", "0,05", "-0.1", "nan", ""])
def test_a_fraction_outside_0_to_1_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="between 0 and 1"):
        values.fraction(text)


def test_fractions_are_read_in_their_usual_spellings():
    assert [values.fraction(text) for text in ("0.01", ".5", "1e-3", "2.5E-02")] == [0.01, 0.5, 0.001, 0.025]

"""Counting the statistics of variants, against bcftools."""

import random

import pytest

from mpiseq.tools.qc import layouts
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.variants import count_variants
from tests.helpers.statistics import assert_as_bcftools, tool


@pytest.mark.parametrize("seed", range(3))
def test_any_alleles_count_as_in_bcftools(seed, tmp_path):
    rng = random.Random(seed)

    def allele():
        return "".join(rng.choices("ACGTN", [4, 4, 4, 4, 1], k=rng.choice([1, 1, 1, 2, 3, 4, 70])))

    def alts():
        special = ["*", "<NON_REF>", "<*>", "<DEL>"]
        return ",".join(rng.choice([allele()] * 12 + special) for _ in range(rng.randrange(4))) or "."

    lines = "".join(f"a\t{place}\t.\t{allele()}\t{alts()}\t9\t.\t.\tGT\t.\n" for place in range(1, 3000))
    header = '##fileformat=VCFv4.2\n##contig=<ID=a>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    (tmp_path / "v.vcf").write_text(
        f"{header}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tS\n{lines}"
    )
    statistics = Statistics()
    count_variants(statistics, lines.encode())
    assert_as_bcftools(
        layouts.bcftools_stats(statistics, "v.vcf"), tool("bcftools", "stats", tmp_path / "v.vcf")
    )

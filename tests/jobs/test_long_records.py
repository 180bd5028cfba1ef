"""Records that cover much of the reference widen the padding near them, and still leave no seam."""

import pytest

from tests.helpers import long_records as fixtures
from tests.helpers.jobs import mpiseq, records_digest, run_json, variant_lines
from tests.helpers.long_records import LENGTH

spliced = fixtures.spliced


@pytest.mark.parametrize("caller", ["bcftools", "haplotype"])
def test_small_regions_give_the_calls_of_one(caller, spliced, tmp_path):
    job = ["run", "-r", spliced / "ref.fa", "--bam", spliced / "in.bam", "--no-markdup", "--caller", caller]
    job.append("--no-phase")  # Its own padding is wider than these regions.
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    mpiseq(*job, "--max-depth", 10, "--region-size", LENGTH, "-o", whole)
    mpiseq(*job, "--max-depth", 10, "--region-size", 2000, "-o", cut, "-n", 2)
    assert len(variant_lines(whole)) > 500
    assert (records_digest(cut), variant_lines(cut)) == (records_digest(whole), variant_lines(whole))
    # With the longest record's padding everywhere, each of the 30 regions would hold most of the sample.
    assert run_json(cut)["stages"]["sort"]["weight"] < 10 * run_json(whole)["stages"]["sort"]["weight"]

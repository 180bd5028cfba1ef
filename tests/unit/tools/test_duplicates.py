"""Duplicate marking against Picard's results on real and made-up reads."""

import csv
from collections import defaultdict

import pytest

from tests.helpers.marking import (
    MANY_GROUPS,
    flagged,
    made_up,
    mark,
    read_templates,
    table,
)


def test_picard_corner_cases(data):
    expected = defaultdict(set)
    with (data / "picard-markdup/expected.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            expected[row["file"]] |= {row["qname"]} if row["duplicate"] == "1" else set()
    assert len(expected) == 8
    for name, names in expected.items():
        assert mark(*read_templates(data / "picard-markdup" / name))[0] == sorted(names), name


@pytest.mark.parametrize("name", ["na12878-wgs", "na12878-lanes", "na12878-small"])
def test_real_reads(data, name):
    header, templates = read_templates(data / name / "steps/markdup.bam")
    names, metrics = mark(header, templates, chunk_size=5000, judges=3, batches=2)
    assert names == flagged(templates)
    assert table(metrics) == (data / name / "steps/markdup.metrics.tsv").read_text().strip("\n").splitlines()


def test_result_is_independent_of_chunks_buckets_batches_and_order():
    header, templates = made_up(2, MANY_GROUPS, ["lane1", "lane10", None], count=2000)
    expected = mark(header, templates)
    for seed, (chunk_size, judges, batches) in enumerate([(37, 1, 4000), (500, 16, 1), (1999, 3, 7)], 1):
        assert mark(header, templates, chunk_size=chunk_size, judges=judges, batches=batches, seed=seed) == (
            expected
        )

"""Sizing a search on a real database."""

import shutil

import pytest

from mpiseq.cli import parse_arguments
from mpiseq.planning.workloads import WORKLOADS
from mpiseq.tools.blast.database import MEMORY_MARGIN, size_of
from tests.helpers.blasting import search


@pytest.fixture
def job(blast_set):
    return ["blastp", blast_set / "queries.faa", blast_set / "proteins"]


def workload(*words):
    return WORKLOADS[words[0]](parse_arguments(list(map(str, words))))


def test_a_search_is_sized_by_its_queries_and_database(job, tmp_path):
    once = workload(*search(*job, tmp_path))
    (tmp_path / "all.query-list").write_text("a.fa\nb.fa\n")
    for name in ("a.fa", "b.fa"):
        shutil.copy(job[1], tmp_path / name)
    thrice = workload(*search(*job, tmp_path), "--query", tmp_path / "all.query-list")
    assert once.cached_memory == round(size_of(str(job[2]), "blastp").bytes_to_cache * MEMORY_MARGIN)
    assert 0 < 3 * once.cpu_seconds == pytest.approx(thrice.cpu_seconds)
    assert workload(*search(*job[:2], "s3://lab/nr", tmp_path)).cpu_seconds is None

"""A reference for the benchmarks, and reading their tables."""

import gzip

import numpy as np
import pytest

from mpiseq.simulation.genome import random_genome, write_fasta
from tests.helpers.jobs import ROOT


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A compressed, soft-masked reference whose long runs of known bases are b:100-30100 and c:0-14000."""
    folder = tmp_path_factory.mktemp("source")
    a, b, c = random_genome(np.random.default_rng(4), {"a": 5000, "b": 30_000, "c": 14_000})
    write_fasta(folder / "genome.fa", [a, b._replace(bases=b"N" * 100 + b.bases.lower()), c])
    (folder / "genome.fa.gz").write_bytes(gzip.compress((folder / "genome.fa").read_bytes()))
    return folder / "genome.fa.gz"


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def rows_of(text):
    """The rows of all tables, each by its headings."""
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    cells = [[[cell.strip() for cell in line.split("|")[1:-1]] for line in table] for table in tables]
    return [dict(zip(headings, row, strict=True)) for headings, _, *rows in cells for row in rows]

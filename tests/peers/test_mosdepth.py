"""Depth on real reads, against mosdepth."""

import gzip
import random

import numpy as np
import pysam
import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from tests.helpers.checking import table
from tests.helpers.jobs import mpiseq, reads_of, run_json
from tests.helpers.statistics import tool


def mosdepth(out, kind, *options):
    tool("mosdepth", *options, out / "theirs", out / "S.bam")
    with gzip.open(out / f"theirs.{kind}.bed.gz", "rt") as file:
        return [line.split() for line in file if not line.startswith("#")]


def write_targets(path, reference, seed):
    """Rows that overlap and repeat, in no order."""
    rng = random.Random(seed)
    with pysam.FastaFile(str(reference)) as fasta:
        lengths = dict(zip(fasta.references, fasta.lengths, strict=True))
    rows = []
    for number, contig in enumerate(rng.choices(list(lengths), k=150)):
        start = rng.randrange(lengths[contig])
        end = min(lengths[contig], start + rng.choice([1, 120, 500, 9000]))
        rows.append(f"{contig}\t{start}\t{end}\tgene{number // 3}\n")
    path.write_text("".join([*rows, rows[0]]))


# Their mates differ in length, pile up on amplicons, and are missing.
@pytest.mark.parametrize("name", ["hg002-hard", "sarscov2-amplicon", "yeast-single"])
def test_depth_equals_mosdepths(name, real_set, tmp_path):
    folder, out, called, bed = real_set(name), tmp_path / "out", tmp_path / "called", tmp_path / "targets.bed"
    mpiseq("align", *reads_of(folder), "--region-size", "7k", "-o", out)
    runs = mosdepth(out, "per-base")
    depths = np.repeat([int(row[3]) for row in runs], [int(row[2]) - int(row[1]) for row in runs])
    found = run_json(out)["samples"]["S"]["depth"]
    assert found["mean"] == depths.mean() > 0 and found["uniformity"] == (depths > 0.2 * depths.mean()).mean()
    assert found["at_least"] == {str(least): (depths >= least).mean() for least in (1, 10, 20, 30)}
    chart = Ledger(out / FILE_NAME).finished("S")["summary"]["plots"]["depth"]
    means = [depths[start : start + chart["width"]].mean() for start in range(0, len(depths), chart["width"])]
    assert chart["values"] == pytest.approx(means, rel=1e-3)
    (totals,) = (row for row in table(out / "theirs.mosdepth.summary.txt") if row["chrom"] == "total")
    assert table(out / "S.mosdepth.summary.txt") == [totals]
    with gzip.open(out / "S.callable.bed.gz", "rt") as file:
        assert list(map(str.split, file)) == [row[:3] for row in mosdepth(out, "quantized", "-nQ20", "-q10:")]

    write_targets(bed, folder / "ref.fa", name)
    mpiseq(
        "call", "-r", folder / "ref.fa", out / "S.bam", "--targets", bed, "--region-size", "11k", "-o", called
    )
    means = mosdepth(out, "regions", "-n", "--by", bed)
    reached = mosdepth(out, "thresholds", "-n", "--by", bed, "--thresholds", "1,10,20,30")
    theirs = [[*row, *counts[4:]] for row, counts in zip(means, reached, strict=True)]
    ours = [list(row.values())[:-1] for row in table(called / "S.targets.tsv")]
    for row, other in zip(sorted(ours), sorted(theirs), strict=True):
        assert float(row.pop(4)) == pytest.approx(float(other.pop(4)), abs=0.00501)  # It gives two decimals.
        assert row == other
    assert run_json(called)["samples"]["S"]["lanes"] == run_json(out)["samples"]["S"]["lanes"]

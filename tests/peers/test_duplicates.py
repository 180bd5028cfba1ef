"""Duplicate marking against Picard on made-up reads."""

import subprocess

import numpy as np
import pysam
import pytest

from tests.helpers.marking import MANY_GROUPS, flagged, made_up, mark, read_templates, table
from tests.helpers.support import pack, require

ONE_GROUP = MANY_GROUPS[1:2]


def coverage_histogram(metrics):
    lines = metrics.partition("java.lang.Double\n")[2].splitlines()
    return [line.split("\t")[:2] for line in lines[:101]] if "CoverageMult" in metrics else []


def run_picard(folder, header, templates, distance):
    reads = [read for reads in templates for read in reads]
    with pysam.AlignmentFile(folder / "in.bam", "wb0", header=header) as bam:
        for index in np.argsort(pack(header, reads).sort_keys(), kind="stable"):
            bam.write(reads[index])
    options = f"VALIDATION_STRINGENCY=SILENT OPTICAL_DUPLICATE_PIXEL_DISTANCE={distance}"
    command = f"MarkDuplicates I=in.bam O=out.bam M=metrics.txt {options}".split()
    subprocess.run([require("PicardCommandLine"), *command], cwd=folder, check=True, capture_output=True)
    return flagged(read_templates(folder / "out.bam")[1]), (folder / "metrics.txt").read_text()


@pytest.mark.parametrize(
    ("read_groups", "groups", "distance"),
    [(MANY_GROUPS, ["lane1", "lane1", "lane10", "other", "bare", None], 100), (ONE_GROUP, ["lane1"], 50)],
    ids=["libraries", "one library"],
)
def test_equals_picard_on_made_up_reads(tmp_path, read_groups, groups, distance):
    header, templates = made_up(1, read_groups, groups)
    expected, picard_metrics = run_picard(tmp_path, header, templates, distance)
    names, metrics = mark(header, templates, chunk_size=700, judges=5, batches=3, distance=distance)
    assert len(expected) > 1000
    assert names == expected
    assert table(metrics) == table(picard_metrics)
    assert coverage_histogram(metrics) == coverage_histogram(picard_metrics)

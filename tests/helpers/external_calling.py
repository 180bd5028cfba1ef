"""Reads for outside callers, and commands that stand in for them."""

import random
import sys

import pysam
import pytest

from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers import CallerOptions, make_caller
from tests.helpers.calling import (
    write_reference,
)
from tests.helpers.support import sam

HLA = "HLA-A*01:01:01:01"
SAMPLE = "Zoë {vcf} $1"
GROUP = {"sample": SAMPLE, "header_lines": [f"@RG\tID:lane 1\tSM:{SAMPLE}"]}
HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tother\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "it's a: folder" / "scratch").mkdir(parents=True)
    yield tmp_path / "it's a: folder"
    assert not list((tmp_path / "it's a: folder" / "scratch").iterdir())


@pytest.fixture
def start(folder):
    return lambda reference, name, **options: make_caller(
        CallerOptions(name, **options), reference, folder / "scratch"
    )


def stacks(reference, places, depth=12, flag=0):
    """Reads over each (contig, position), all with another base there."""
    header = pysam.AlignmentHeader.from_references(*zip(*(c[:2] for c in reference.contigs), strict=True))
    lines = []
    for contig, position in places:
        for copy in range(depth):
            first = position - 50 + copy * 12 // depth
            bases = list(reference.fetch(Interval(contig, first, first + 100)).decode().replace("N", "A"))
            bases[position - first] = "GTAC"["ACGT".index(bases[position - first])]
            place = f"{reference.contigs[contig].name} {first + 1} 60 100M * 0 0"
            lines.append(f"r{position}.{copy} {flag | copy % 2 * 16} {place} {''.join(bases)} {'I' * 100}")
    return sam(header, *lines).with_read_group("lane 1")


@pytest.fixture
def genome(folder):
    """Transitions at 1000 and 3000 of the first contig, and at 1000 of the second."""
    bases = "".join(random.Random(0).choices("ACGT", k=4000))
    reference = write_reference(folder, {HLA: bases, "2": bases[::-1]})
    return reference, stacks(reference, [(0, 1000), (0, 3000), (1, 1000)])


def script(folder, body, name="caller.py"):
    path = folder / name
    path.write_text(f"#!{sys.executable} -S\nimport sys\n{body}\n")
    path.chmod(0o755)
    return str(path)


def writing(folder, content):
    """A command that writes these bytes as its VCF."""
    (folder / "answer").write_bytes(content)
    return "sh", "-c", 'cp "$0" "$2"', str(folder / "answer"), "{bam}", "{vcf}"


def tabbed(*lines):
    return "".join("\t".join(line.split()) + "\n" for line in lines)

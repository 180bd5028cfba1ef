"""Amplicons with a variant near an end, with and without adapter, through real aligners and both built-in callers."""

import random
from typing import NamedTuple

import pytest

from mpiseq.reference import prepare_reference
from mpiseq.tools.aligners import AlignOptions
from tests.helpers import bcftools_calling as fixtures
from tests.helpers.aligning import align, quietly
from tests.helpers.calling import header_of, other, random_bases, region, rows, whole, write_reference
from tests.helpers.support import require, sam

scratch, start_caller = fixtures.scratch, fixtures.start_caller

ADAPTERS = ["AGATCGGAAGAGC", "CTGTCTCTTATAC"]
AMPLICONS, PLOT, START, END = 300, 200, 40, 160
"""Each amplicon lies in a plot of the reference of its own."""


class Amplicon(NamedTuple):
    plot: str
    changed: str
    genotype: str
    adapter: str


def random_amplicon(rng):
    plot, kind = (
        random_bases(rng.random(), PLOT),
        rng.choice(["deletion", "insertion"] * 2 + ["SNP", "none", "none"]),
    )
    if (
        kind == "none" and rng.random() < 0.5
    ):  # In a repeat, a gap that fits adapter in slides far from the end.
        plot = plot[: END - 16] + (rng.choice(["A", "CA", "AGC"]) * 20)[:20] + plot[END + 4 :]
    size, distance = rng.choice([1, 1, 2, 3, 5]), rng.randint(5 if kind != "SNP" else 0, 14)
    removed = {"deletion": size, "SNP": 1}.get(kind, 0)
    at = rng.choice([START + distance, END - distance - removed])
    added = {"insertion": random_bases(rng.random(), size), "SNP": other(plot[at])}.get(kind, "")
    adapter = rng.choice(ADAPTERS)[: rng.choice([0, 0, 0, 1, 2, 3, 4, 6, 8, 12])]
    return Amplicon(plot, plot[:at] + added + plot[at + removed :], rng.choice(["0/1", "1/1"]), adapter)


def fastq_lines(amplicons):
    files = [], []
    for number, (plot, changed, genotype, adapter) in enumerate(amplicons):
        for copy in range(16):
            fragment = (changed if copy % 2 or genotype == "1/1" else plot)[START : END - PLOT]
            strands = fragment, fragment[::-1].translate(str.maketrans("ACGT", "TGCA"))
            for lines, bases in zip(files, strands[:: 1 if copy < 8 else -1], strict=True):
                text = f"@r{number}.{copy}\n{bases}{adapter}\n+\n{'I' * len(bases + adapter)}\n"
                lines += text.encode().splitlines(keepends=True)
    return files


def verdicts(caller, reference, amplicons, alignments):
    """The amplicons with a right call, and those without an indel that have a wrong one."""
    records = sam(header_of(reference), *map(" ".join, alignments))
    right, wrong = set(), set()
    for _, position, _, ref, alt, *_, sample in rows(caller.call(region(records, whole(reference)))):
        number, at = divmod(int(position) - 1, PLOT)
        plot, changed, genotype, _ = amplicon = amplicons[number]
        if (plot[:at] + alt + plot[at + len(ref) :], sample[:3]) == (changed, genotype):
            right.add(amplicon)
        elif len(changed) == len(plot):
            wrong.add(amplicon)
    return right, wrong


@pytest.mark.parametrize(
    ("aligner", "program"), [("bwa-mem3", None), ("bwa-mem", "bwa"), ("bowtie2", "bowtie2")]
)
def test_clipping_adapter_loses_no_variant_and_leaves_no_false_one(aligner, program, tmp_path, start_caller):
    if program:
        require(program)
    rng = random.Random(0)
    amplicons = [random_amplicon(rng) for _ in range(AMPLICONS)]
    reference = write_reference(tmp_path, {"c": "".join(amplicon.plot for amplicon in amplicons)})
    prepared = prepare_reference(reference.fasta, None, quietly)
    aligned = align(AlignOptions(aligner), prepared, fastq_lines(amplicons))
    pairs = sorted((fields[:11] for fields in aligned if fields[2] != "*"), key=lambda fields: int(fields[3]))
    # Under names of their own, reads have no mate to be clipped by.
    strangers = [[f"{name}.{flag}", flag, *rest] for name, flag, *rest in pairs]
    for name in "bcftools", "haplotype":
        caller = start_caller(reference, name=name)
        right, wrong = verdicts(caller, reference, amplicons, pairs)
        right_unclipped, wrong_unclipped = verdicts(caller, reference, amplicons, strangers)
        assert len(right_unclipped) > AMPLICONS / 3
        assert wrong_unclipped or name == "haplotype"  # That one also goes by TLEN.
        assert not right_unclipped - right
        assert not wrong

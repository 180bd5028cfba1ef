"""Bases that are written as `=`."""

import random

import pysam

from mpiseq.tools.ingesting.matches import spell_out_matches
from tests.helpers.calling import random_bases, write_reference
from tests.helpers.support import sam, unpack

GENOME = {"a": random_bases(1, 90_000), "b": random_bases(2, 40)}
HEADER = pysam.AlignmentHeader.from_references(list(GENOME), list(map(len, GENOME.values())))


def test_matches_get_the_references_bases_and_the_rest_become_n(tmp_path):
    rng = random.Random(3)
    lines, expected = ["u 4 * 0 0 * * 0 0 A=C III", "s 256 a 1 0 5M * 0 0 * *"], ["ANC", None]
    for _ in range(300):
        contig, flag = rng.choice("ab"), rng.choice([0, 0, 16, 4])
        start = at = rng.choice([rng.randrange(40), len(GENOME[contig]) - rng.randint(1, 40)])
        cigar = [(rng.randint(1, 9), kind) for kind in ["M", *rng.choices("MIDNS=X", k=rng.randrange(4))]]
        under = ""
        for size, kind in cigar:
            if kind not in "DN":
                under += (GENOME[contig][at : at + size] * (kind not in "IS" and flag != 4)).ljust(size, "N")
            at += size * (kind not in "IS")
        bases = "".join(rng.choices("=ACGT", [rng.choice([0, 0.3, 30]), 1, 1, 1, 1], k=len(under)))
        text = "".join(f"{size}{kind}" for size, kind in cigar)
        lines.append(f"r {flag} {contig} {start + 1} 60 {text} * 0 0 {bases} *")
        expected.append("".join(own.replace("=", base) for own, base in zip(bases, under, strict=True)))
    records = sam(HEADER, *lines)
    spell_out_matches(records, write_reference(tmp_path, GENOME))
    assert [read.query_sequence for read in unpack(HEADER, records)] == expected

"""Made-up files of known sites, and what a look-up must find in them."""

import random

from mpiseq.formats import bgzf
from tests.helpers.known_sites_program import CONTIGS

HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=90000>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
)
# REF, ALT, INFO, the length of the span, and the ALTs that are plain indels.
KINDS = [
    ("A", "C", "CIEND=1;XEND=99999", 1, []),
    ("A", "C", "E;EEND=99999;END;NOTE=END=99999;E", 1, []),
    ("A", "<DEL>", "E;END=.;END={end};E", 300, []),
    ("A", ".", "END=.", 1, []),
    ("at", "a,*", ".", 2, ["A"]),
    ("CAG", "C,CTAG,TT,CAT,<NON_REF>", "RS=1", 3, ["C", "CTAG"]),
    ("A", "<DEL>", "SVTYPE=DEL;END={end}", 700, []),
]


def bgzip(text):
    return b"".join(bgzf.compress(text[at : at + 3000]) for at in range(0, len(text), 3000)) + bgzf.EOF


def random_rows(seed, count):
    rng = random.Random(seed)
    numbers = rng.choices(range(3), k=count)
    return [(n, rng.randrange(CONTIGS[n].length - 700), rng.choice(KINDS)) for n in numbers]


def vcf(rows):
    lines = [
        f"{CONTIGS[n].name}\t{start + 1}\t.\t{ref}\t{alt}\t.\t.\t{info.format(end=start + length)}\n"
        for n, start, (ref, alt, info, length, _) in rows
    ]
    return (HEADER + "".join(lines)).encode()


def expected(rows, at):
    near = [(s, kind) for n, s, kind in rows if n == at.contig and s < at.end and s + kind[3] > at.start]
    indels = {(start, kind[0].upper(), alt) for start, kind in near for alt in kind[4]}
    return [sorted((start, start + kind[3]) for start, kind in near), sorted(indels)]

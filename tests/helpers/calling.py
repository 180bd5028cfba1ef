"""Helpers for the tests of callers: references, alignments, regions, and bcftools run the plain way."""

import hashlib
import random
import subprocess
import sys

import numpy as np
import pysam

from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.base import CallRegion, call_by_ploidy, locus, padding
from tests.helpers.fragments import save_as_fragments
from tests.helpers.support import require, sam


def open_reference(fasta):
    with pysam.FastaFile(str(fasta)) as file:
        return Reference(fasta, list(map(Contig, file.references, file.lengths)))


def write_reference(folder, sequences):
    fasta = folder / "ref.fa"
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    return open_reference(fasta)


def random_bases(seed, length):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def other(base):
    """The transition."""
    return "GTAC"["ACGT".index(base)]


def header_of(reference):
    return pysam.AlignmentHeader.from_references(*zip(*(c[:2] for c in reference.contigs), strict=True))


def single_reads(reference, *kinds):
    """`count` copies of each (count, contig, start, cigar, bases), on both strands."""
    lines = [
        f"r{kind}.{copy} {copy % 2 * 16} {contig} {start + 1} 60 {cigar} * 0 0 {bases} {'I' * len(bases)}"
        for kind, (count, contig, start, cigar, bases) in enumerate(kinds)
        for copy in range(count)
    ]
    return sam(header_of(reference), *lines)


def align(folder, fasta, *fastqs):
    """A sorted BAM from bwa mem."""
    bwa = require("bwa")
    subprocess.run([bwa, "index", "-p", folder / "index", fasta], check=True, capture_output=True)
    sam = subprocess.run([bwa, "mem", folder / "index", *fastqs], check=True, capture_output=True).stdout
    (folder / "aligned.sam").write_bytes(sam)
    pysam.sort("-o", str(folder / "aligned.bam"), str(folder / "aligned.sam"))
    return folder / "aligned.bam"


def load(bam):
    with pysam.AlignmentFile(bam) as file, pysam.BGZFile(str(bam)) as content:
        content.seek(file.tell())
        return Records.parse(content.read())


def whole(reference):
    return [Interval(number, 0, contig.length) for number, contig in enumerate(reference.contigs)]


def tiles(reference, size):
    return [
        Interval(contig, start, min(start + size, end))
        for contig, _, end in whole(reference)
        for start in range(0, end, size)
    ]


def region(records, core, ploidy=2, batch=5000, padding=padding, **sample):
    """The core with only the records that its padding entitles it to, in read-only memory."""
    contigs, starts, ends = records.spans()
    reach = padding(int((ends - starts).max(initial=0)))
    loci = locus(contigs, starts)
    near = CallRegion(core, list).overlaps(loci - reach, loci + reach + 1)
    chosen = records.take(np.flatnonzero(near & (contigs >= 0)))
    chosen.data.flags.writeable = False
    return CallRegion(
        core, lambda: (chosen.slice(i, i + batch) for i in range(0, len(chosen), batch)), ploidy, **sample
    )


def call_at(caller, task, intervals_by_ploidy):
    return call_by_ploidy(caller, task, {n: Intervals(parts) for n, parts in intervals_by_ploidy.items()})


def rows(*calls):
    return [line.split("\t") for piece in calls for line in piece.data.decode().splitlines()]


def genotypes(lines):
    return [(*line[:5], line[9].split(":")[0]) for line in lines]


_PLAIN = """
import sys, pysam.bcftools as b
fasta, bam, ploidy, mpileup, call = sys.argv[1:]
options = "--indels-cns -d 0 --max-idepth 1000000 -a FORMAT/AD,FORMAT/DP --ignore-RG -Ou -o plain.bcf"
b.mpileup(*options.split(), *mpileup.split(), "-f", fasta, bam, catch_stdout=False)
b.call(*f"-mv -a GQ --ploidy {ploidy} {call} -o raw.vcf plain.bcf".split(), catch_stdout=False)
b.norm("-f", fasta, "-o", "plain.vcf", "raw.vcf", catch_stdout=False)
"""


def plain_bcftools(folder, fasta, bam, ploidy=2, mpileup="", call=""):
    """mpileup, call and norm over every column and fragment.

    Stale values and repeated variants are dropped, and a genotype without REF gets its GQ from PL.
    """
    bam = save_as_fragments(bam, fasta, folder / "fragments.bam", count_orphans="-A" in mpileup.split())
    subprocess.run(
        [sys.executable, "-c", _PLAIN, fasta, bam, str(ploidy), mpileup, call], cwd=folder, check=True
    )
    lines = [line.split("\t") for line in (folder / "plain.vcf").read_text().splitlines() if line[0] != "#"]
    for line in lines:
        if line[7].startswith("INDEL"):
            line[7] = ";".join(e for e in line[7].split(";") if not e.startswith(("BQBZ=", "MQSBZ=")))
        genotype, likelihoods, *others = line[9].split(":")
        if "0" not in genotype:
            low, high = int(genotype[0]), int(genotype[-1])
            rivals = list(map(int, likelihoods.split(",")))
            own = rivals.pop(low if ploidy == 1 else high * (high + 1) // 2 + low)
            others[line[8].split(":").index("GQ") - 2] = str(np.clip(min(rivals) - own, 0, 127))
            line[9] = ":".join([genotype, likelihoods, *others])
    lines.sort(key=lambda line: float(line[5]))
    return sorted({(*line[:4], frozenset(line[4].split(","))): line for line in lines}.values())


def reference_of(fasta):
    with pysam.FastaFile(str(fasta)) as file:
        bases = {name: file.fetch(name).upper().encode() for name in file.references}
    return Reference(fasta, [Contig(name, len(b), hashlib.md5(b).hexdigest()) for name, b in bases.items()])

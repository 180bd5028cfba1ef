"""Small cohorts, written in shorthand and joined in the test's own process."""

from typing import NamedTuple

import numpy as np
import pysam

from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.vcf import gvcf
from mpiseq.tools.inheritance import Chromosome, Inheritance
from mpiseq.tools.joint.axis import Axis
from mpiseq.tools.joint.families import Families
from mpiseq.tools.joint.joining import JoinedRegion
from mpiseq.tools.joint.slices import Slicer

#        1234567890123456789012345678901234567890
BASES = "GCTAGGAAACTCTTTTTGCACACACAGTCCGATGCATTGA"
LENGTH = len(BASES)
HET, HOM, HOM_REF = "200,0,200,300,300,500", "400,40,0,400,40,400", "0,60,600,60,600,600"


def block(start=1, end=LENGTH, pl="0,90,900", depth=30, contig="c", gt=None):
    gt = gt or "/".join("0" * pl.count(","))
    return f"{contig}\t{start}\t.\tN\t<NON_REF>\t.\t.\tEND={end}\tGT:MIN_DP:PL\t{gt}:{depth}:{pl}"


def variant(position, ref, alts, gt="0/1", pl=HET, *, qual=None, filters=".", info=".", contig="c", **fields):
    """Unless told otherwise, its caller's prior is 30."""
    qual = max(0, int(pl.split(",")[0]) - 30) if qual is None else qual
    fields = {"GT": gt, "AD": "10," * (alts.count(",") + 2) + "0", "PL": pl, **fields}
    columns = contig, position, ".", ref, alts + ",<NON_REF>", qual, filters, info
    return "\t".join([*map(str, columns), ":".join(fields), ":".join(map(str, fields.values()))])


def among_blocks(*lines, contig="c", length=LENGTH, **of_blocks):
    """The lines, with blocks wherever they leave a gap."""
    filled, done = [], 0
    for line in lines:
        _, position, _, ref = line.split("\t")[:4]
        if int(position) > done + 1:
            filled.append(block(done + 1, int(position) - 1, contig=contig, **of_blocks))
        filled.append(line)
        done = max(done, int(position) + len(ref) - 1)
    return filled + [block(done + 1, length, contig=contig, **of_blocks)] * (done < length)


def write_gvcf(path, sample, lines, declarations=()):
    heading = f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{sample}"
    path.write_text("\n".join(["##fileformat=VCFv4.2", *declarations, heading, *lines, ""]))
    return path


def write_reference(folder, sequences):
    fasta = folder / "ref.fa"
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    pysam.faidx(str(fasta))
    return Reference(fasta, [Contig(name, len(bases)) for name, bases in sequences.items()])


class Row(NamedTuple):
    contig: str
    position: int
    ref: str
    alts: str
    qual: int
    filters: str
    info: dict
    samples: list

    @classmethod
    def of(cls, line):
        contig, position, _, ref, alts, qual, filters, info, keys, *samples = line.split("\t")
        entries = dict(entry.split("=") for entry in info.split(";"))
        fields = [dict(zip(keys.split(":"), sample.split(":"), strict=False)) for sample in samples]
        return cls(contig, int(position), ref, alts, float(qual), filters, entries, fields)

    def __str__(self):
        return f"{self.position} {self.ref} {self.alts} {' '.join(self.field('GT'))}"

    def field(self, key):
        return [sample.get(key, ".") for sample in self.samples]


class Joined(NamedTuple):
    rows: list
    trio_counts: list

    @property
    def calls(self):
        return list(map(str, self.rows))


def join_files(reference, paths, ped=None, region_length=1_000_000):
    files, axis = gvcf.inspect(paths, reference.contigs), Axis(reference.contigs, region_length)
    inheritance = Inheritance(reference.contigs)
    slicers = [Slicer(file.location, axis, inheritance.contig_of.get(Chromosome.X)) for file in files]
    packed = [list(slicer.slices()) for slicer in slicers]
    trios = Families(ped, [file.sample for file in files]).trios([slicer.has_one_x for slicer in slicers])
    text, counts = b"", np.zeros((len(trios), 3), np.int64)
    for number, slices in enumerate(zip(*packed, strict=True)):
        region = JoinedRegion(reference, axis, number, files, slices, trios)
        text += b"".join(batch for batch, _, _ in region.lines(inheritance))
        counts += region.trio_counts
    return Joined(list(map(Row.of, text.decode().splitlines())), counts.tolist())


def join(folder, *samples, sequences=None, ped=None, **options):
    """Each sample is a list of lines. They are named S0, S1 and so on."""
    reference = write_reference(folder, sequences or {"c": BASES})
    paths = [
        write_gvcf(folder / f"S{number}.g.vcf", f"S{number}", lines) for number, lines in enumerate(samples)
    ]
    if ped:
        (folder / "family.ped").write_text(ped)
    return join_files(reference, paths, ped and folder / "family.ped", **options)


def stand_in_reference(folder, paths):
    """For gVCFs that come without one. It is N but for the variants' REF, and their places move to its start."""
    texts = {path.name: [line.split("\t") for line in path.read_text().splitlines()] for path in paths}
    rows = [row for text in texts.values() for row in text if not row[0].startswith("#")]
    offset = min(int(row[1]) for row in rows) - 1
    bases, moved = bytearray(b"N" * (max(int(row[1]) for row in rows) - offset + 2000)), []
    for row in rows:
        row[1] = str(int(row[1]) - offset)
        if row[7].startswith("END="):
            row[7] = f"END={int(row[7][4:]) - offset}"
        else:
            bases[int(row[1]) - 1 : int(row[1]) - 1 + len(row[3])] = row[3].encode()
    for name, text in texts.items():
        moved.append(folder / name)
        moved[-1].write_text(
            "".join("\t".join(row) + "\n" for row in text if not row[0].startswith("##contig"))
        )
    return write_reference(folder, {rows[0][0]: bases.decode()}), moved, offset

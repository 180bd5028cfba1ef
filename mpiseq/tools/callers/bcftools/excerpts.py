"""The small world that bcftools is shown: stretches of the genome, each posing as a contig of its own.

bcftools loads whole contigs, and parses their names. This way it loads little, and sees only numbers.
"""

import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.formats.vcf import Variant
from mpiseq.tools.callers import _reads
from mpiseq.tools.callers.bcftools.targets import Targets


class _Excerpt(NamedTuple):
    place: Interval
    bases: bytes
    reads: U8
    columns: I64
    candidates: Container[int]


class Excerpts:
    def __init__(self) -> None:
        self._excerpts: list[_Excerpt] = []
        self.size = 0
        """Bytes held, roughly."""

    def add(self, place: Interval, bases: bytes, reads: Records, targets: Targets, candidates: I64) -> None:
        # htslib spends no BAQ on a read that has no qualities.
        moved = _reads.transplant(
            reads.data, reads.offsets, targets.reads, targets.bystanders, len(self._excerpts), place.start
        )
        self._excerpts.append(_Excerpt(place, bases, moved, targets.columns, frozenset(candidates.tolist())))
        self.size += len(bases) + len(moved) + 100 * len(candidates)

    def add_whole(self, place: Interval, bases: bytes, reads: Records, columns: range) -> None:
        """For a run that visits every column, and so does not read the list of them."""
        every = np.ones(len(reads), np.bool_)
        moved = _reads.transplant(reads.data, reads.offsets, every, ~every, len(self._excerpts), place.start)
        self._excerpts.append(_Excerpt(place, bases, moved, np.empty(0, np.int64), columns))
        self.size += len(bases) + len(moved)

    def write(self, folder: Path) -> None:
        with (
            (folder / "reference.fa").open("wb") as fasta,
            (folder / "reference.fa.fai").open("w") as index,
            (folder / "columns.tsv").open("w") as columns,
            (folder / "reads.bam").open("wb") as bam,  # htslib takes BAM without its BGZF wrapping.
        ):
            text = b"@HD\tVN:1.6\tSO:coordinate\n"
            bam.write(b"BAM\1" + struct.pack("<i", len(text)) + text + struct.pack("<i", len(self._excerpts)))
            for number, excerpt in enumerate(self._excerpts):
                name, length = b"%d" % number, len(excerpt.bases)
                fasta.write(b">%s\n" % name)
                index.write(f"{number}\t{length}\t{fasta.tell()}\t{length}\t{length + 1}\n")
                fasta.write(excerpt.bases + b"\n")
                positions = excerpt.columns - excerpt.place.start + 1
                columns.write("".join([f"{number}\t{position}\n" for position in positions.tolist()]))
                bam.write(struct.pack(f"<i{len(name) + 1}si", len(name) + 1, name, length))
            bam.writelines(excerpt.reads.data for excerpt in self._excerpts)

    def variants(self, vcf: bytes) -> Iterator[Variant]:
        """The calls at candidate columns, at their places in the real genome."""
        for line in vcf.splitlines():
            if not line.startswith(b"#"):
                number, position, _, ref, alts, *details = line.split(b"\t")
                excerpt = self._excerpts[int(number)]
                start = excerpt.place.start + int(position) - 1
                if start in excerpt.candidates:
                    yield Variant(excerpt.place.contig, start, (ref, *alts.split(b",")), tuple(details))

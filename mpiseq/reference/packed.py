"""The reference at two bits a base: the `.pac`, `.ann` and `.amb` files that both kinds of index share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.formats.fasta import FastaRecord, read_fasta
from mpiseq.reference import _kernels
from mpiseq.reference.layout import part
from mpiseq.reference.prepared import PreparedReference
from mpiseq.reference.store import Progress
from mpiseq.reference.workers import while_reading

_BWA_SEED = 11


@dataclass(frozen=True)
class PackedReference:
    length: int
    pac: U8
    ann: str
    amb: str

    def write(self, prefix: Path) -> None:
        part(prefix, ".pac").write_bytes(self.pac.data)
        part(prefix, ".ann").write_text(self.ann)
        part(prefix, ".amb").write_text(self.amb)

    def bases_below(self) -> list[int]:
        """How many bases of both strands sort before A, C, G and T, and how many there are."""
        weak = self.length - _kernels.count_strong(self.pac[:-1])
        return [0, weak, self.length, 2 * self.length - weak, 2 * self.length]

    def symbols_at(self, positions: I64) -> U8:
        """The bases at these positions of the reference followed by its reverse complement."""
        forward = np.minimum(positions, 2 * self.length - 1 - positions)
        codes = self.pac[forward >> 2] >> (6 - 2 * (forward & 3)) & 3
        return np.asarray(np.where(positions < self.length, codes, 3 - codes), np.uint8)


def pack(reference: PreparedReference, progress: Progress) -> PackedReference:
    length, contig_count = reference.length, len(reference.contigs)
    pac = np.zeros(length // 4 + 2, np.uint8)
    pac[-1] = length % 4
    random_state = _BWA_SEED << 16 | 0x330E  # As srand48 sets it.
    offset = 0
    holes: list[str] = []

    def add(record: FastaRecord) -> str:
        """Returns the contig's lines of the `.ann`."""
        nonlocal random_state, offset
        name, bases = record
        random_state = _kernels.pack_bases(bases, pac, offset, random_state)
        runs = _kernels.ambiguous_runs(bases)
        annotation = f"0 {name} (null)\n{offset} {len(bases)} {len(runs)}\n"
        holes.extend(f"{offset + start} {size} {bases[start]:c}\n" for start, size in runs)
        offset += len(bases)
        return annotation

    records = read_fasta(reference.fasta, partial(progress, "packing the reference"))
    ann = f"{length} {contig_count} {_BWA_SEED}\n" + "".join(while_reading(add, records))
    amb = f"{length} {contig_count} {len(holes)}\n" + "".join(holes)
    return PackedReference(length, pac, ann, amb)

"""How each part of the genome is inherited."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from mpiseq.formats.contigs import Contig, Interval, other_spelling
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.ploidy import pseudoautosomal


class Chromosome(IntEnum):
    """As in joint/native/families.h."""

    AUTOSOME = 0
    X = 1
    Y = 2
    M = 3


class Inheritance:
    def __init__(self, contigs: Sequence[Contig]) -> None:
        names = [contig.name for contig in contigs]
        self.contig_of = {
            kind: names.index(name)
            for kind in list(Chromosome)[1:]
            if (name := other_spelling(kind.name, contigs))
        }
        self._kinds = {number: kind for kind, number in self.contig_of.items()}
        self._shared = {
            n: pseudoautosomal(kind.name, n, contigs[n].length) for n, kind in self._kinds.items()
        }

    def stretches(self, interval: Interval) -> Iterator[tuple[Interval, Chromosome]]:
        """Its parts, in order."""
        if (kind := self._kinds.get(interval.contig)) is None:
            yield interval, Chromosome.AUTOSOME
            return
        whole, shared = Intervals([interval]), self._shared[interval.contig]
        own_parts = [(part, kind) for part in whole.subtract(shared)]
        yield from sorted([*own_parts, *((part, Chromosome.AUTOSOME) for part in whole.intersect(shared))])

    def parts(self, contigs: Sequence[Contig]) -> dict[Chromosome, Intervals]:
        """Of the whole genome."""
        found = [part for whole in Intervals.whole(contigs) for part in self.stretches(whole)]
        return {kind: Intervals(part for part, its_kind in found if its_kind == kind) for kind in Chromosome}

"""A region's lines of the cohort's VCF, and the header that declares them."""

import sys
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from mpiseq import __version__
from mpiseq.arrays import I32, I64
from mpiseq.errors import InputError
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.vcf import Field
from mpiseq.formats.vcf.gvcf import Gvcf
from mpiseq.tools.inheritance import Inheritance
from mpiseq.tools.joint._native import REACH, Joiner, Misfit
from mpiseq.tools.joint.axis import Axis
from mpiseq.tools.joint.slices import Slice

_FIELDS: Final = (
    Field("INFO", "AC", "A", "Integer", "Copies of each ALT allele in the genotypes"),
    Field("INFO", "AF", "A", "Float", "AC as a share of AN"),
    Field("INFO", "AN", "1", "Integer", "Alleles in the called genotypes"),
    Field("INFO", "DP", "1", "Integer", "Sum of the samples' depths"),
    Field("INFO", "MQ", "1", "Float", "Root mean square of the carriers' mapping qualities"),
    Field("INFO", "QD", "1", "Float", "QUAL divided by the carriers' depth"),
    Field("INFO", "SOR", "1", "Float", "Strand bias in the carriers: the symmetric odds ratio"),
    Field("FORMAT", "GT", "1", "String", "Genotype, with the cohort's allele frequencies as prior"),
    Field("FORMAT", "AD", "R", "Integer", "Depth of each allele. A reference block's is all given to REF"),
    Field("FORMAT", "DP", "1", "Integer", "Depth, or the lowest in a reference block"),
    Field("FORMAT", "GQ", "1", "Integer", "Phred-scaled chance that the genotype is wrong"),
    Field("FORMAT", "PL", "G", "Integer", "Phred-scaled genotype likelihoods, without the cohort's prior"),
    Field("FORMAT", "PS", "1", "Integer", "Phase set"),
)
_FAMILY_FIELDS: Final = (
    Field(
        "FORMAT", "ME", "1", "Integer", "1 for a Mendelian error: the parents' genotypes cannot give this one"
    ),
    Field("FORMAT", "DNQ", "1", "Float", "De novo score: 10 log10 of the odds that an ALT allele is new"),
)
_FILTER: Final = (
    '##FILTER=<ID=Artefact,Description="Most carriers have the allele filtered, or only faintly">'
)


def header(contigs: Sequence[Contig], samples: Sequence[str], has_families: bool) -> bytes:
    fields = _FIELDS + _FAMILY_FIELDS * has_families
    return vcf.header(f"mpiseq joint {__version__}", contigs, fields, "\t".join(samples), [_FILTER])


class JoinedRegion:
    """Its counts are complete once its lines are."""

    def __init__(
        self,
        reference: Reference,
        axis: Axis,
        number: int,
        files: Sequence[Gvcf],
        slices: Sequence[Slice],
        trios: I32,
    ) -> None:
        self._axis = axis
        self._start, self._end = axis.region(number)
        lines = [one.lines() for one in slices]
        # A line begins with its place.
        starts = [int.from_bytes(own[:8], sys.byteorder) for own in lines if own]
        first = max(0, min(starts, default=0) - REACH)
        bases = b"".join(map(reference.fetch, axis.intervals(first, self._end + REACH))) if starts else b""
        try:
            self._joiner = Joiner(lines, bases, first, trios)
        except Misfit as misfit:
            sample, start, ref = misfit.args
            (place,) = axis.intervals(start, start + len(ref))
            raise InputError(
                f"{files[sample].location} has the REF {ref[:40]} at {axis.contigs[place.contig].name}:"
                f"{place.start + 1}, where the reference has {reference.fetch(place)[:40].decode()}. "
                "Give the reference that the reads were aligned to."
            ) from None
        for sample, one in enumerate(slices if starts else ()):
            self._joiner.add_blocks(sample, one.blocks())

    def lines(self, inheritance: Inheritance) -> Iterator[tuple[bytes, I64, Spans]]:
        """Batches of text, each with the offsets and spans of its lines."""
        for interval in self._axis.intervals(self._start, self._end):
            name, origin = (
                self._axis.contigs[interval.contig].name.encode(),
                self._axis.origins[interval.contig],
            )
            for (contig, start, end), kind in inheritance.stretches(interval):
                while batch := self._joiner.batch(name, origin, origin + start, origin + end, kind):
                    text, (offsets, starts, ends) = batch
                    yield text, np.append(0, offsets), Spans(np.full(len(starts), contig), starts, ends)

    @property
    def counts(self) -> dict[str, int]:
        return self._joiner.counts

    @property
    def trio_counts(self) -> I64:
        return self._joiner.trio_counts

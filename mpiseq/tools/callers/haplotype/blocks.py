"""A gVCF's reference blocks: runs of bases without a variant whose GQ lies in one band."""

from itertools import pairwise
from typing import Final

import numpy as np

from mpiseq.arrays import I32, Bool
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.vcf import Field
from mpiseq.tools.callers.base import Calls, CallStats
from mpiseq.tools.callers.haplotype import _blocks
from mpiseq.tools.callers.haplotype.sites import MAX_GQ

GRID: Final = 1024
"""No block crosses a multiple of this, so a region can tell from nearby reads where its blocks begin and end."""

_BANDS: Final = (0, 10, 20, 30, 40, 50, 60, 70, 80, 90, MAX_GQ, MAX_GQ + 1)
_BAND_OF: Final = np.repeat(np.arange(len(_BANDS) - 1, dtype=np.uint8), np.diff(_BANDS))

FIELDS: Final = (
    Field("INFO", "END", "1", "Integer", "Last position of a reference block"),
    Field("FORMAT", "MIN_DP", "1", "Integer", "Lowest depth in a reference block"),
)
DECLARATIONS: Final = (
    '##ALT=<ID=NON_REF,Description="Any allele that the line does not list">',
    *(
        f"##GVCFBlock{low}-{high}=minGQ={low}(inclusive),maxGQ={high}(exclusive)"
        for low, high in pairwise(_BANDS)
    ),
)


def reference_blocks(
    reference: Reference, place: Interval, confidence: I32, wanted: Bool, ploidy: int
) -> Calls:
    """The blocks over the `wanted` bases of a place that starts at a multiple of GRID.

    As in GATK, a block has the median depth of its bases, and the lowest of each PL.
    """
    blocks = _blocks.cut(confidence, wanted.view(np.uint8), _BAND_OF, GRID)
    name = reference.contigs[place.contig].name.encode()
    data, offsets = _blocks.lines(name, place.start, reference.fetch(place), blocks, ploidy)
    starts, ends = blocks.T[:2].astype(np.int64) + place.start
    return Calls(data, offsets, Spans(np.full(len(blocks), place.contig), starts, ends), CallStats())

"""A population's common SNPs, which sharpen the estimate of contamination."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import F64, I64
from mpiseq.errors import InputError
from mpiseq.formats.contigs import Interval, unknown_contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import CONTIG_STRIDE
from mpiseq.formats.text import stream_lines
from mpiseq.tools.qc.snps import Sites
from mpiseq.tools.qc.variants import BASES

MOST_LINES: Final = 2_000_000
CLASSES: Final[F64] = 1 / (1 + np.exp(-np.linspace(-4.5, 4.5, 19)))
"""The frequencies to which the sites' are rounded."""

_RAREST = 0.01
_SITES_CHECKED = 200
_SNP = re.compile(
    r"([^\t]+)\t(\d{1,10})\t[^\t]*\t([ACGT])\t([ACGT])\t[^\t]*\t(?:PASS|\.)\t(?:[^\t]*;)?"
    r"AF=((?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)(?![^\s;])",
    re.IGNORECASE,
)


class _Snp(NamedTuple):
    contig: str
    position: int
    ref: str
    alt: str
    frequency: float


class Panel(NamedTuple):
    sites: Sites
    classes: I64

    @classmethod
    def read(cls, path: Path, reference: Reference) -> "Panel":
        numbers = {contig.name: number for number, contig in enumerate(reference.contigs)}
        if not (common := list(_common_snps(path))):
            raise InputError(
                f"{path} has no passing SNP with an AF from {_RAREST} to {1 - _RAREST} in its INFO. Give a VCF of "
                "common SNPs with their allele frequencies."
            )
        if not (snps := [snp for snp in common if snp.contig in numbers]):
            raise unknown_contig(common[0].contig, str(path), reference.contigs)
        checked = snps[:: 1 + len(snps) // _SITES_CHECKED]
        wrong = [snp for snp in checked if not _fits(snp, numbers[snp.contig], reference)]
        if 10 * len(wrong) > len(checked):
            raise InputError(
                f"{path} has REF alleles that the reference lacks, as at {wrong[0].contig}:{wrong[0].position + 1}. "
                "Use a file made for this reference."
            )
        places = [numbers[snp.contig] * CONTIG_STRIDE + snp.position for snp in snps]
        unique, firsts = np.unique(places, return_index=True)
        alts = np.array([BASES.index(snp.alt) for snp in snps])
        classes = np.searchsorted((CLASSES[1:] + CLASSES[:-1]) / 2, [snp.frequency for snp in snps])
        return cls(Sites(unique, alts[firsts]), classes[firsts])


def _common_snps(path: Path) -> Iterator[_Snp]:
    for found in map(_SNP.match, stream_lines(path, MOST_LINES)):
        if found and _RAREST <= float(found[5]) <= 1 - _RAREST:
            yield _Snp(
                sys.intern(found[1]), int(found[2]) - 1, found[3].upper(), found[4].upper(), float(found[5])
            )


def _fits(snp: _Snp, contig: int, reference: Reference) -> bool:
    is_inside = 0 <= snp.position < reference.contigs[contig].length
    return is_inside and reference.fetch(Interval(contig, snp.position, snp.position + 1)).decode() in (
        "N",
        snp.ref,
    )

"""A called site, its filters and its VCF line, under GATK's field names."""

import math
from enum import IntEnum
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpiseq.formats.vcf import Field

MAX_GQ: Final = 99
NON_REF: Final = b"<NON_REF>"

_MIN_QUAL: Final = 20
_MIN_GQ: Final = 3
_MIN_QD: Final = 2


class Artefact(IntEnum):
    """As in native/site.h: named for the reads that it affects."""

    NONE = 0
    ALL_READS = 1
    FORWARD_STRAND = 2
    REVERSE_STRAND = 3
    READ_ENDS = 4
    STRAY_READS = 5


FILTERS: Final = {
    "LowQual": f"QUAL is below {_MIN_QUAL}",
    "LowGQ": f"GQ is below {_MIN_GQ}: the genotype is more likely wrong than right",
    "LowQD": f"QD of a SNP is below {_MIN_QD}",
    "StrandBias": "An error on one strand is likelier than the variant",
    "Imbalance": "So few reads show the variant that an error which recurs here is likelier",
    "ReadEnds": "An error near the ends of reads is likelier than the variant",
    "StrayReads": "An error in chimeric, badly paired or badly mapped reads is likelier than the variant",
}
FIELDS: Final = (
    Field("INFO", "AC", "A", "Integer", "Copies of each ALT allele in the genotype"),
    Field("INFO", "AN", "1", "Integer", "Alleles in the genotype"),
    Field("INFO", "AQ", "1", "Integer", "Phred-scaled chance that the variant is an artefact"),
    Field("INFO", "DP", "1", "Integer", "Fragments over the site"),
    Field("INFO", "FS", "1", "Float", "Strand bias: the Phred-scaled p of Fisher's exact test"),
    Field("INFO", "MQ", "1", "Float", "Root mean square of the mapping qualities"),
    Field("INFO", "MQRankSum", "1", "Float", "Rank-sum z of the mapping qualities, ALT against REF"),
    Field("INFO", "QD", "1", "Float", "QUAL divided by the sum of AD"),
    Field(
        "INFO", "ReadPosRankSum", "1", "Float", "Rank-sum z of the distances to a read's end, ALT against REF"
    ),
    Field("INFO", "SOR", "1", "Float", "Strand bias: the symmetric odds ratio"),
    Field("FORMAT", "GT", "1", "String", "Genotype"),
    Field("FORMAT", "AD", "R", "Integer", "Fragments that favour each allele"),
    Field("FORMAT", "DP", "1", "Integer", "Fragments that favour some allele"),
    Field("FORMAT", "GQ", "1", "Integer", "Phred-scaled chance that the genotype is wrong"),
    Field("FORMAT", "PL", "G", "Integer", "Phred-scaled genotype likelihoods"),
    Field("FORMAT", "PS", "1", "Integer", "Phase set: the position of its first site"),
)
DOSAGE_FIELDS: Final = (Field("INFO", "AF", "A", "Float", "AC as a share of AN"),)
FRACTION_FIELDS: Final = tuple(
    Field(kind, "AF", "A", "Float", "The share of the fragments that have each ALT allele")
    for kind in ("INFO", "FORMAT")
)
GVCF_FIELDS: Final = (
    Field("INFO", "RAW_MQandDP", "2", "Integer", "Sum of the squared mapping qualities, and their number"),
    Field("FORMAT", "SB", "4", "Integer", "Fragments: REF forward, REF reverse, ALT forward, ALT reverse"),
)


class Site(NamedTuple):
    start: int
    alleles: tuple[bytes, ...]
    genotype: list[int]
    quality: float
    genotype_quality: float
    artefact_quality: float
    artefact: Artefact
    likelihoods: list[int]
    """In tenths of a Phred unit, with <NON_REF> as a further allele."""
    fractions: list[float] | None
    """Of the ALT alleles, if minor ones are reported."""
    leanings: NDArray[np.void]
    """Of a diploid heterozygote: each `molecule`, and its `leaning` to the higher allele."""
    depth: int
    allele_depths: list[int]
    strands: list[int]
    squared_mapq: int
    fisher_strand: float
    strand_odds_ratio: float
    mapq_rank_sum: float
    position_rank_sum: float
    phase_set: int | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.alleles[0])

    @property
    def is_indel(self) -> bool:
        return len(set(map(len, self.alleles))) > 1

    @property
    def quality_by_depth(self) -> float:
        return round(self.quality / max(1, sum(self.allele_depths)), 2)

    @property
    def filters(self) -> list[str]:
        # In a mixture, a sure allele may have few of the reads, and an unsure number of copies.
        is_plain = len(self.genotype) <= 2 and self.fractions is None
        verdicts = {
            "LowQual": self.quality < _MIN_QUAL,
            "LowGQ": is_plain and self.genotype_quality < _MIN_GQ,
            "LowQD": is_plain and not self.is_indel and self.quality_by_depth < _MIN_QD,
            "StrandBias": self.artefact in (Artefact.FORWARD_STRAND, Artefact.REVERSE_STRAND),
            "Imbalance": self.artefact == Artefact.ALL_READS,
            "ReadEnds": self.artefact == Artefact.READ_ENDS,
            "StrayReads": self.artefact == Artefact.STRAY_READS,
        }
        return [name for name, fails in verdicts.items() if fails]

    def line(self, contig: str, gvcf: bool) -> bytes:
        ref, *alts = self.alleles
        alleles, ploidy = len(self.alleles) + gvcf, len(self.genotype)
        likelihoods = self.likelihoods[: math.comb(alleles + ploidy - 1, ploidy)]
        best = min(likelihoods)
        sample = {
            "GT": ("|" if self.phase_set else "/").join(map(str, self.genotype)),
            "AD": _listed(self.allele_depths + [0] * gvcf),
            "DP": str(sum(self.allele_depths)),
            "GQ": str(min(int(self.genotype_quality), MAX_GQ)),
            "PL": _listed([(cost - best + 5) // 10 for cost in likelihoods]),
        }
        if self.fractions:
            sample["AF"] = _shares(self.fractions + [0] * gvcf)
        if self.phase_set:
            sample["PS"] = str(self.phase_set)
        if gvcf:
            sample["SB"] = _listed(self.strands)
        columns = [
            contig,
            str(self.start + 1),
            ".",
            ref.decode(),
            b",".join(alts + [NON_REF] * gvcf).decode(),
            f"{self.quality:.1f}",
            ";".join(self.filters) or "PASS",
            self._info(alleles, gvcf),
            ":".join(sample),
            ":".join(sample.values()),
        ]
        return "\t".join(columns).encode() + b"\n"

    def _info(self, alleles: int, gvcf: bool) -> str:
        copies = [self.genotype.count(allele) for allele in range(1, alleles)]
        shares = self.fractions + [0] * gvcf if self.fractions else [n / len(self.genotype) for n in copies]
        entries = [
            f"AC={_listed(copies)}",
            f"AF={_shares(shares)}",
            f"AN={len(self.genotype)}",
            f"AQ={min(int(self.artefact_quality), MAX_GQ)}",
            f"DP={self.depth}",
            f"FS={self.fisher_strand:.3f}",
            f"MQ={math.sqrt(self.squared_mapq / max(1, self.depth)):.2f}",
            "" if math.isnan(self.mapq_rank_sum) else f"MQRankSum={self.mapq_rank_sum:.3f}",
            f"QD={self.quality_by_depth:.2f}",
            f"RAW_MQandDP={self.squared_mapq},{self.depth}" if gvcf else "",
            "" if math.isnan(self.position_rank_sum) else f"ReadPosRankSum={self.position_rank_sum:.3f}",
            f"SOR={self.strand_odds_ratio:.3f}",
        ]
        return ";".join(filter(None, entries))


def _listed(values: list[int]) -> str:
    return ",".join(map(str, values))


def _shares(values: list[float]) -> str:
    return ",".join(f"{value:.4g}" for value in values)

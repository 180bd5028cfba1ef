"""A called site, its filters and its VCF line, under GATK's field names."""

import math
from typing import Final, NamedTuple

from mpiseq.formats.vcf import Field

MAX_GQ: Final = 99
NON_REF: Final = b"<NON_REF>"

_MIN_QUAL: Final = 20
_MIN_GQ: Final = 3
_MIN_QD: Final = 2
_MAX_SNP_FS: Final = 60
_MAX_INDEL_FS: Final = 200

FILTERS: Final = {
    "LowQual": f"QUAL is below {_MIN_QUAL}",
    "LowGQ": f"GQ is below {_MIN_GQ}: the genotype is more likely wrong than right",
    "LowQD": f"QD of a SNP is below {_MIN_QD}",
    "StrandBias": f"FS is above {_MAX_SNP_FS}, or {_MAX_INDEL_FS} for an indel",
}
FIELDS: Final = (
    Field("INFO", "AC", "A", "Integer", "Copies of each ALT allele in the genotype"),
    Field("INFO", "AF", "A", "Float", "AC as a share of AN"),
    Field("INFO", "AN", "1", "Integer", "Alleles in the genotype"),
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
    likelihoods: list[int]
    """In tenths of a Phred unit, with <NON_REF> as a further allele."""
    depth: int
    allele_depths: list[int]
    strands: list[int]
    squared_mapq: int
    fisher_strand: float
    strand_odds_ratio: float
    mapq_rank_sum: float
    position_rank_sum: float

    @property
    def end(self) -> int:
        return self.start + len(self.alleles[0])

    @property
    def quality_by_depth(self) -> float:
        return round(self.quality / max(1, sum(self.allele_depths)), 2)

    @property
    def filters(self) -> list[str]:
        is_indel = len(set(map(len, self.alleles))) > 1
        verdicts = {
            "LowQual": self.quality < _MIN_QUAL,
            "LowGQ": self.genotype_quality < _MIN_GQ,
            "LowQD": not is_indel and self.quality_by_depth < _MIN_QD,
            "StrandBias": self.fisher_strand > (_MAX_INDEL_FS if is_indel else _MAX_SNP_FS),
        }
        return [name for name, fails in verdicts.items() if fails]

    def line(self, contig: str, gvcf: bool) -> bytes:
        ref, *alts = self.alleles
        alleles, ploidy = len(self.alleles) + gvcf, len(self.genotype)
        likelihoods = self.likelihoods[: math.comb(alleles + ploidy - 1, ploidy)]
        best = min(likelihoods)
        sample = {
            "GT": "/".join(map(str, self.genotype)),
            "AD": _listed(self.allele_depths + [0] * gvcf),
            "DP": str(sum(self.allele_depths)),
            "GQ": str(min(int(self.genotype_quality), MAX_GQ)),
            "PL": _listed([(cost - best + 5) // 10 for cost in likelihoods]),
        }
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
        entries = [
            f"AC={_listed(copies)}",
            f"AF={','.join(f'{count / len(self.genotype):g}' for count in copies)}",
            f"AN={len(self.genotype)}",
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

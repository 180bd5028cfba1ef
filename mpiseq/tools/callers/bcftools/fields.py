"""The INFO and FORMAT keys of the calls."""

import math
from typing import Final

from mpiseq.formats.vcf import Field, Variant

FIELDS: Final = (
    Field("INFO", "INDEL", "0", "Flag", "The variant is an insertion or a deletion"),
    Field("INFO", "IDV", "1", "Integer", "Reads aligned with an indel here"),
    Field("INFO", "IMF", "1", "Float", "Fraction of reads aligned with an indel here"),
    Field("INFO", "DP", "1", "Integer", "Reads, after the depth cap and before filtering by base quality"),
    Field(
        "INFO", "VDB", "1", "Float", "Variant distance bias; low if the variant has one place in all reads"
    ),
    Field("INFO", "RPBZ", "1", "Float", "Mann-Whitney Z score of position in the read, ALT against REF"),
    Field("INFO", "MQBZ", "1", "Float", "Mann-Whitney Z score of mapping quality, ALT against REF"),
    Field("INFO", "BQBZ", "1", "Float", "Mann-Whitney Z score of base quality, ALT against REF; SNPs only"),
    Field("INFO", "MQSBZ", "1", "Float", "Mann-Whitney Z score of mapping quality by strand; SNPs only"),
    Field("INFO", "SCBZ", "1", "Float", "Mann-Whitney Z score of soft clip length, ALT against REF"),
    Field("INFO", "SGB", "1", "Float", "Segregation bias"),
    Field("INFO", "MQ0F", "1", "Float", "Fraction of reads with mapping quality 0"),
    Field("INFO", "AC", "A", "Integer", "Copies of each ALT allele in the genotype"),
    Field("INFO", "AN", "1", "Integer", "Alleles in the genotype"),
    Field("INFO", "DP4", "4", "Integer", "Reads used: REF forward, REF reverse, ALT forward, ALT reverse"),
    Field("INFO", "MQ", "1", "Float", "Mean mapping quality"),
    Field("FORMAT", "GT", "1", "String", "Genotype"),
    Field("FORMAT", "PL", "G", "Integer", "Phred-scaled genotype likelihoods"),
    Field("FORMAT", "DP", "1", "Integer", "Reads used"),
    Field("FORMAT", "AD", "R", "Integer", "Reads used, for each allele"),
    Field("FORMAT", "GQ", "1", "Integer", "Phred-scaled genotype quality"),
)

# bcftools does not compute these two for an indel, and prints what an earlier column left behind.
_STALE_IN_INDELS: Final = (b"BQBZ=", b"MQSBZ=")
_MAX_GQ: Final = 127


def with_sound_fields(variant: Variant) -> Variant:
    """Without INFO values that are stale, and with a GQ that PL bears out."""
    quality, filters, info, keys, values = variant.details
    if info.startswith(b"INDEL"):
        info = b";".join(entry for entry in info.split(b";") if not entry.startswith(_STALE_IN_INDELS))
    sample = dict(zip(keys.split(b":"), values.split(b":"), strict=True))
    genotype = sorted(map(int, sample[b"GT"].split(b"/")))
    # bcftools weighs only genotypes of the alleles that it calls. Without REF among them, it has few rivals or none.
    if genotype[0]:
        sample[b"GQ"] = b"%d" % _lead(genotype, list(map(int, sample[b"PL"].split(b","))))
    return variant._replace(details=(quality, filters, info, keys, b":".join(sample.values())))


def _lead(genotype: list[int], likelihoods: list[int]) -> int:
    """How far its PL is below the lowest of the others."""
    own = likelihoods.pop(sum(math.comb(allele + copy, copy + 1) for copy, allele in enumerate(genotype)))
    return min(max(min(likelihoods) - own, 0), _MAX_GQ)

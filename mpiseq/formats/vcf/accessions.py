"""The RefSeq accessions by which dbSNP names the human chromosomes."""

from collections.abc import Sequence
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig, other_spelling

_ASSEMBLIES = "GRCh37", "GRCh38"
# From NCBI's assembly reports: the accession and the length in each assembly.
_CHROMOSOMES = {
    "1": (("NC_000001.10", 249_250_621), ("NC_000001.11", 248_956_422)),
    "2": (("NC_000002.11", 243_199_373), ("NC_000002.12", 242_193_529)),
    "3": (("NC_000003.11", 198_022_430), ("NC_000003.12", 198_295_559)),
    "4": (("NC_000004.11", 191_154_276), ("NC_000004.12", 190_214_555)),
    "5": (("NC_000005.9", 180_915_260), ("NC_000005.10", 181_538_259)),
    "6": (("NC_000006.11", 171_115_067), ("NC_000006.12", 170_805_979)),
    "7": (("NC_000007.13", 159_138_663), ("NC_000007.14", 159_345_973)),
    "8": (("NC_000008.10", 146_364_022), ("NC_000008.11", 145_138_636)),
    "9": (("NC_000009.11", 141_213_431), ("NC_000009.12", 138_394_717)),
    "10": (("NC_000010.10", 135_534_747), ("NC_000010.11", 133_797_422)),
    "11": (("NC_000011.9", 135_006_516), ("NC_000011.10", 135_086_622)),
    "12": (("NC_000012.11", 133_851_895), ("NC_000012.12", 133_275_309)),
    "13": (("NC_000013.10", 115_169_878), ("NC_000013.11", 114_364_328)),
    "14": (("NC_000014.8", 107_349_540), ("NC_000014.9", 107_043_718)),
    "15": (("NC_000015.9", 102_531_392), ("NC_000015.10", 101_991_189)),
    "16": (("NC_000016.9", 90_354_753), ("NC_000016.10", 90_338_345)),
    "17": (("NC_000017.10", 81_195_210), ("NC_000017.11", 83_257_441)),
    "18": (("NC_000018.9", 78_077_248), ("NC_000018.10", 80_373_285)),
    "19": (("NC_000019.9", 59_128_983), ("NC_000019.10", 58_617_616)),
    "20": (("NC_000020.10", 63_025_520), ("NC_000020.11", 64_444_167)),
    "21": (("NC_000021.8", 48_129_895), ("NC_000021.9", 46_709_983)),
    "22": (("NC_000022.10", 51_304_566), ("NC_000022.11", 50_818_468)),
    "X": (("NC_000023.10", 155_270_560), ("NC_000023.11", 156_040_895)),
    "Y": (("NC_000024.9", 59_373_566), ("NC_000024.10", 57_227_415)),
}
_ACCESSIONS = {
    accession: (chromosome, assembly, length)
    for chromosome, versions in _CHROMOSOMES.items()
    for assembly, (accession, length) in zip(_ASSEMBLIES, versions, strict=True)
}
_MITOCHONDRION, _MITOCHONDRION_LENGTH = "NC_012920.1", 16_569


def is_human(accession: str) -> bool:
    return accession in _ACCESSIONS or accession == _MITOCHONDRION


def contig_of_accession(accession: str, path: Path, contigs: Sequence[Contig]) -> str | None:
    """The reference's name for a human chromosome. Refuses one of another assembly."""
    if accession == _MITOCHONDRION:
        # hg19 has an older mitochondrion, and the chromosomes of GRCh37.
        return other_spelling("MT", [contig for contig in contigs if contig.length == _MITOCHONDRION_LENGTH])
    if accession not in _ACCESSIONS:
        return None
    chromosome, assembly, length = _ACCESSIONS[accession]
    names = {other_spelling(chromosome, contigs), *dict(_CHROMOSOMES[chromosome])}
    found = next((contig for contig in contigs if contig.name in names), None)
    if found and found.length != length:
        raise InputError(
            f"{path} names {accession}, which is chromosome {chromosome} of {assembly} and has {length:,} bases. "
            f"The reference's {found.name} has {found.length:,}. Use known sites made for this assembly."
        )
    return found.name if found else None

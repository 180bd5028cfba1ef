"""Counting VCF lines as `bcftools stats` does: every line and ALT allele, whatever the filter and genotype."""

import re
from collections import Counter
from typing import Final

from mpiseq.tools.qc.statistics import LONGEST_INDEL, SITE_TOTALS, Statistics

BASES: Final = "ACGT"

_ALLELES = re.compile(rb"(?:[^\t]*\t){3}([^\t]*)\t([^\t]*).*\n")
_NO_CHANGE = (".", "<*>", "<X>", "<NON_REF>")


def count_variants(statistics: Statistics, lines: bytes) -> None:
    totals: Counter[str] = Counter()
    # Most lines share their alleles with many others, so few are looked at in Python.
    for (ref, alts), count in Counter(_ALLELES.findall(lines)).items():
        for name in _count_site(statistics, ref.decode("latin-1"), alts.decode("latin-1").split(","), count):
            totals[name] += count
    statistics.site_totals += [totals[name] for name in SITE_TOTALS]


def _count_site(statistics: Statistics, ref: str, alts: list[str], count: int) -> set[str]:
    """Returns the totals that the site belongs to."""
    kinds = [_kind(ref, alt) for alt in alts]
    for number, (alt, kind) in enumerate(zip(alts, kinds, strict=True)):
        if kind == "indels":
            length = max(-LONGEST_INDEL, min(len(alt) - len(ref), LONGEST_INDEL))
            statistics.indels[LONGEST_INDEL + length] += count
        # bcftools looks only at the first base, so it misses a SNP further inside longer alleles.
        elif kind == "SNPs" and ref[0] != alt[0] and ref[0] in BASES and alt[0] in BASES:
            statistics.substitutions[min(number, 1), BASES.index(ref[0]), BASES.index(alt[0])] += count
    totals = set(filter(None, kinds))
    if len(alts) > 1:
        totals |= {"multiallelic sites", *(["multiallelic SNP sites"] if totals == {"SNPs"} else [])}
    return {"records", *totals, *([] if any(kinds) else ["no-ALTs"])}


def _kind(ref: str, alt: str) -> str | None:
    if alt == ref or alt in _NO_CHANGE:
        return None
    if alt == "*":
        return "overlaps"
    if "[" in alt or "]" in alt:
        return "breakends"
    if alt.startswith("<"):
        return "others"
    start = _shared(ref, alt)
    end = _shared(ref[start:][::-1], alt[start:][::-1])
    removed, added = len(ref) - start - end, len(alt) - start - end
    if not removed or not added:
        return "indels"
    if removed != added:
        return "others"
    return "SNPs" if added == 1 else "MNPs"


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    shortest = min(len(one), len(other))
    return next((place for place in range(shortest) if one[place] != other[place]), shortest)

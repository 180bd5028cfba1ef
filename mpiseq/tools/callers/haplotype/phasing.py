"""Says which alleles of neighbouring heterozygous sites are on one chromosome, from the molecules that cover both."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers.haplotype.sites import Site

_GRID: Final = 4096
_ZONE: Final = 512
"""No phase set crosses the widest gap between sites in this stretch after each multiple of the grid."""
REACH: Final = _GRID + _ZONE
"""So no site further away than this bears on a site's phase."""

# In tenths of a Phred unit. One molecule in several hundred is a chimera, and more misread a repeat's length.
_MOST_FROM_ONE_MOLECULE: Final = 250
_MOST_AT_AN_INDEL: Final = 150
_MIN_LINK: Final = 200

_MIN_GQ: Final = 10


def surroundings(places: Intervals, contigs: Sequence[Contig]) -> Intervals:
    """The places whose sites bear on the phase of those in these."""
    return Intervals(
        Interval(
            contig,
            max(0, (start - _ZONE) // _GRID * _GRID),
            min(end + -end % _GRID + _ZONE, contigs[contig].length),
        )
        for contig, start, end in places
    )


def phased(sites: Sequence[Site]) -> list[Site]:
    """Sorted sites of one contig. The strongest links are taken first, and one that contradicts them is left out."""
    usable = [number for number, site in enumerate(sites) if _is_sure_heterozygote(site)]
    # Each site's set is named by its first site. A flipped site has its higher allele on the first chromosome.
    members = {number: [number] for number in usable}
    first_of, is_flipped = {number: number for number in usable}, dict.fromkeys(usable, False)
    for *pair, is_trans in _links([sites[number] for number in usable]):
        one, other = (usable[index] for index in pair)
        kept, joined = sorted((first_of[one], first_of[other]))
        if kept == joined:
            continue
        needs_flip = is_flipped[one] ^ is_flipped[other] ^ is_trans
        for number in members[joined]:
            first_of[number] = kept
            is_flipped[number] ^= needs_flip
        members[kept] += members.pop(joined)

    result = list(sites)
    for number, first in first_of.items():
        if len(members[first]) > 1:
            genotype = sorted(sites[number].genotype, reverse=is_flipped[number])
            result[number] = sites[number]._replace(genotype=genotype, phase_set=sites[first].start + 1)
    return result


def _is_sure_heterozygote(site: Site) -> bool:
    """A false one could join two sets the wrong way round."""
    return len(site.leanings) > 0 and site.genotype_quality >= _MIN_GQ and not site.filters


def _links(sites: Sequence[Site]) -> Iterator[tuple[int, int, bool]]:
    """Two sites, and whether their lower alleles are on different chromosomes. The surest come first."""
    if len(sites) < 2:
        return iter(())
    seen = np.concatenate([site.leanings for site in sites], dtype=sites[0].leanings.dtype)
    limits = np.where([site.is_indel for site in sites], _MOST_AT_AN_INDEL, _MOST_FROM_ONE_MOLECULE)
    numbers = np.repeat(np.arange(len(sites)), [len(site.leanings) for site in sites])
    order = np.argsort(seen["molecule"], kind="stable")
    molecules, numbers = seen["molecule"][order], numbers[order]
    leanings = np.clip(seen["leaning"][order], -limits[numbers], limits[numbers])
    cells = _cells(np.array([site.start for site in sites]))[numbers]
    # Each molecule links every site that it covers to the next.
    before = np.flatnonzero((molecules[1:] == molecules[:-1]) & (cells[1:] == cells[:-1]))
    one, other = leanings[before], leanings[before + 1]
    sureness = np.minimum(abs(one), abs(other))
    pairs, pair_of = np.unique(numbers[before] * len(sites) + numbers[before + 1], return_inverse=True)
    for_cis = np.bincount(pair_of, sureness * np.sign(one * other), len(pairs))
    # Sites whose molecules disagree much are not two alleles of one place.
    is_sure = abs(for_cis) >= np.maximum(_MIN_LINK, np.bincount(pair_of, sureness, len(pairs)) / 2)
    best = np.flatnonzero(is_sure)[np.argsort(-abs(for_cis[is_sure]), kind="stable")]
    firsts, seconds = np.divmod(pairs[best], len(sites))
    return zip(firsts.tolist(), seconds.tolist(), (for_cis[best] < 0).tolist(), strict=True)


def _cells(starts: I64) -> I64:
    """For each site, the number of the stretch between two cuts that it lies in.

    Sites at 4100, 4150 and 4500 leave their widest gap after 4150. So the first two stay in stretch 0.
    """
    cells = starts // _GRID
    for cell in np.unique(cells[starts % _GRID < _ZONE]).tolist():
        zone = cell * _GRID
        first, stop = starts.searchsorted([zone, zone + _ZONE])
        edges = [zone, *starts[first:stop].tolist(), zone + _ZONE]
        before_cut = int(np.argmax([end - start for start, end in pairwise(edges)]))
        cells[first : first + before_cut] -= bool(cell)
    return cells

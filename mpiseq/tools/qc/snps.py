"""A quick look at a sample's SNPs. It uses only the clearest bases, and is the same whichever caller runs."""

from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bam import records as sam
from mpiseq.formats.bam.records import Records, Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import CONTIG_STRIDE, Intervals, places_of
from mpiseq.tools.qc import _snps
from mpiseq.tools.qc.depth import Depth, changes
from mpiseq.tools.qc.lanes import LaneNumbers
from mpiseq.tools.qc.tally import Tally
from mpiseq.tools.reference_stretches import fetch_codes, neighbours

FEWEST_READS: Final = 2
"""That show an allele, for its place to be a site."""
UNCALLED: Final = -1

_LEAST_SHARE = 0.004
_DOUBTFUL_SHARE = 0.1
# Wide enough for the reads of a tenth from somebody else.
_WRONG_SHARE = 0.05
_LEAST_ODDS = 50


class Sites(NamedTuple):
    places: I64
    alts: I64
    """In the order ACGT."""

    def take(self, chosen: np.ndarray) -> "Sites":
        return Sites(self.places[chosen], self.alts[chosen])


class Alleles(NamedTuple):
    """Reads at each site."""

    ref: I64
    alt: I64
    other: I64

    def take(self, chosen: np.ndarray) -> "Alleles":
        return Alleles(*(reads[chosen] for reads in self))

    def genotypes(self) -> I64:
        """Copies of the ALT allele out of two, or UNCALLED."""
        shares = np.array([[_WRONG_SHARE], [0.5], [1 - _WRONG_SHARE]])
        fits = self.alt * np.log(shares) + self.ref * np.log1p(-shares)
        _, second, best = np.sort(fits, axis=0)
        return np.where(best - second >= np.log(_LEAST_ODDS), fits.argmax(axis=0), UNCALLED)


class Survey(NamedTuple):
    sites: Sites
    depth: Depth
    """Of the trusted reads."""
    doubtful: Intervals
    """Near an indel, or under reads that belong elsewhere."""


class SiteFinder:
    """The first pass over a region's sorted records."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._mismatches: list[Tally] = []
        self._trusted: list[Tally] = []
        self._doubts: list[Tally] = []

    def add(self, records: Records) -> None:
        mapped = np.flatnonzero(records.flags() & sam.UNMAPPED == 0)
        for chosen, stretch, codes in _with_reference(self._reference, records.spans(), mapped):
            origin = stretch.contig * CONTIG_STRIDE
            mismatches, trusted, doubts = _snps.survey(
                records.data, records.offsets, chosen, codes, stretch.start
            )
            self._mismatches.append(Tally.of(4 * origin + mismatches))
            self._trusted.append(changes(*(origin + trusted.T)))
            self._doubts.append(changes(*(origin + doubts.T)))

    def finish(self) -> Survey:
        depth, doubts = Depth(self._trusted), Depth(self._doubts)
        alleles, reads = Tally.sum(self._mismatches)
        alleles, reads = alleles[reads >= FEWEST_READS], reads[reads >= FEWEST_READS]
        is_seen = reads >= _LEAST_SHARE * depth.at(alleles // 4)
        places, alts = np.divmod(alleles[is_seen], 4)
        commonest_first = np.lexsort([-reads[is_seen], places])
        _, firsts = np.unique(places[commonest_first], return_index=True)
        sites = Sites(places, alts).take(commonest_first[firsts])
        return Survey(sites, depth, doubts.above_share(depth, _DOUBTFUL_SHARE).intersect(doubts.at_least(2)))


def count_alleles(
    reference: Reference, batches: Iterable[Records], sites: Sites, lanes: LaneNumbers
) -> tuple[Alleles, Tally]:
    """The second pass. The tally counts reads by site, lane, and whether they have the REF or the ALT allele."""
    counts, by_lane = np.zeros(3 * len(sites.places), np.int64), []
    for records in batches if len(sites.places) else ():
        spans = records.spans()
        firsts, stops = map(sites.places.searchsorted, places_of(spans))
        numbers = lanes.of(records) if len(lanes) > 1 else None
        for chosen, stretch, codes in _with_reference(reference, spans, np.flatnonzero(firsts < stops)):
            first, stop = firsts[chosen].min(), stops[chosen].max()
            positions = sites.places[first:stop] % CONTIG_STRIDE
            most = int((stops - firsts)[chosen].sum())
            reads, seen, bases = _snps.observe(
                records.data,
                records.offsets,
                chosen,
                codes,
                stretch.start,
                positions,
                firsts[chosen] - first,
                most,
            )
            is_ref = 1 << bases == np.frombuffer(codes, np.uint8)[positions[seen] - stretch.start]
            kinds = np.where(is_ref, 0, 2 - (bases == sites.alts[first + seen]))
            counts[3 * first : 3 * stop] += np.bincount(3 * seen + kinds, minlength=3 * (stop - first))
            if numbers is not None:
                keys = 2 * ((first + seen) * len(lanes) + numbers[reads]) + kinds
                by_lane.append(Tally.of(keys[(kinds < 2) & (numbers[reads] >= 0)]))
    return Alleles(*counts.reshape(-1, 3).T), Tally.sum(by_lane)


def _with_reference(reference: Reference, spans: Spans, chosen: I64) -> Iterator[tuple[I64, Interval, bytes]]:
    for some, (contig, start, end) in neighbours(spans, chosen):
        length = reference.contigs[contig].length  # A record may hang over the end.
        stretch = Interval(contig, min(max(start, 0), length), min(max(end, 0), length))
        yield some, stretch, fetch_codes(reference, stretch)

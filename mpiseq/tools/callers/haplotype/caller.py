"""From a region's reads to its VCF lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Final

import numpy as np

from mpiseq import __version__
from mpiseq.arrays import I64, Bool
from mpiseq.errors import UsageError
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import Records, Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals, spans_of
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.base import MAX_REACH, Caller, CallRegion, Calls, count_changes, locus, reaches
from mpiseq.tools.callers.depth_cap import CappedReads
from mpiseq.tools.callers.haplotype import _native, blocks, sites
from mpiseq.tools.callers.haplotype.sites import Site
from mpiseq.tools.callers.haplotype.stretches import INFLUENCE, LONGEST_WINDOW, Stretch, stretches

_REVISION: Final = 4
"""Raise it when a change to this package changes the calls."""
_MIN_MAPQ: Final = 20
_DEEPEST: Final = 50_000
"""A window's costs are 32-bit sums, which hold 1.7 million fragments: 30-base reads reach a million here."""
_BLOCK_INFLUENCE: Final = blocks.GRID + LONGEST_WINDOW
"""A block depends on its whole cell, and on the sites that reach into that."""


def usable(records: Records) -> Bool:
    return _native.usable(records.data, records.offsets, _MIN_MAPQ)


class HaplotypeCaller(Caller):
    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        if options.arguments:
            raise UsageError("--caller haplotype takes no --caller-args")
        self._max_depth = min(options.max_depth or _DEEPEST, _DEEPEST)
        self._gvcf = options.gvcf
        self._reference = reference
        self.uses_avx2 = _native.HAS_AVX2

    @property
    def version(self) -> str:
        return f"haplotype caller, revision {_REVISION}"

    def padding(self, longest_span: int) -> int:
        """Four spans: the reads in a window, their mates, and those that decide whether these pass the cap."""
        return 4 * longest_span + INFLUENCE + _BLOCK_INFLUENCE * self._gvcf

    def header(self, sample: str, declarations: Iterable[str] = ()) -> bytes:
        fields = [*sites.FIELDS]
        lines = [f'##FILTER=<ID={name},Description="{meaning}">' for name, meaning in sites.FILTERS.items()]
        if self._gvcf:
            fields += sites.GVCF_FIELDS + blocks.FIELDS
            lines += blocks.DECLARATIONS
        source = f"mpiseq {__version__}, {self.version}"
        return vcf.header(source, self._reference.contigs, fields, sample, lines)

    def check_ploidy(self, ploidy: int) -> None:
        if ploidy not in (1, 2):
            raise UsageError(
                f"--caller haplotype cannot call at ploidy {ploidy}; use 1 or 2, or --caller freebayes"
            )

    def call(self, region: CallRegion) -> Calls:
        self.check_ploidy(region.ploidy)
        reads = CappedReads(region, usable, self._max_depth)
        contigs = self._reference.contigs
        around = Intervals(region.core).padded(_BLOCK_INFLUENCE * self._gvcf, contigs)
        called, site_starts = (region.called_near(around, distance, contigs) for distance in (0, MAX_REACH))
        parts = []
        for stretch in stretches(reads, self._reference, site_starts, fill=self._gvcf):
            contig, start, end = stretch.place
            # A site that starts before the stretch may reach into its blocks.
            near = site_starts.intersect([Interval(contig, max(0, start - LONGEST_WINDOW * self._gvcf), end)])
            found = self._call_sites(stretch, near, region)
            own = [
                site for site in found if len(site.genotype) == region.ploidy and start <= site.start < end
            ]
            loci = locus(contig, np.array([site.start for site in own], np.int64))
            parts.append(self._lines(contig, list(compress(own, region.overlaps(loci, loci + 1)))))
            if self._gvcf:
                spacers = self._blocks(stretch, called, found, region.ploidy)
                parts.append(spacers.take(np.flatnonzero(region.owns(spacers.loci()))))
        calls = Calls.merged(parts)
        return replace(calls, stats=replace(calls.stats, capped_reads=reads.left_out))

    def _call_sites(self, stretch: Stretch, near: Intervals, region: CallRegion) -> list[Site]:
        """The sites that the sample keeps, at any ploidy, of the windows that meet `near`."""
        if not stretch.pile:
            return []
        contig, windows = stretch.place.contig, stretch.pile.windows()
        windows = windows[near.overlapping(Spans(np.full(len(windows), contig), *windows.T))]
        starts, ends = windows.T
        within_reach = Spans(np.full(len(windows), contig), starts - MAX_REACH, ends + MAX_REACH)
        kept: list[Site] = []
        for ploidy in sorted(region.called or [region.ploidy], reverse=True):
            needed = windows[region.called[ploidy].overlapping(within_reach)] if region.called else windows
            found = stretch.pile.call(needed, ploidy, self.uses_avx2)
            spans = reaches(
                (vcf.Variant(contig, site.start, site.alleles, ()) for site in found), self._reference
            )
            kept += _clear_of(kept, list(compress(found, region.ploidies(spans) == ploidy)), starts)
        return kept

    def _lines(self, contig: int, called: Sequence[Site]) -> Calls:
        name = self._reference.contigs[contig].name
        entries = sorted(
            (Interval(contig, site.start, site.end), site.line(name, self._gvcf)) for site in called
        )
        stats = count_changes(site.alleles for site in called if not site.filters)
        return Calls.of_lines([line for _, line in entries], [place for place, _ in entries], stats, [])

    def _blocks(self, stretch: Stretch, wanted: Intervals, called: Sequence[Site], ploidy: int) -> Calls:
        _, start, end = stretch.place
        in_blocks = np.zeros(end - start, np.bool_)
        for _, first, stop in wanted.intersect([stretch.place]):
            in_blocks[first - start : stop - start] = True
        for site in called:
            in_blocks[max(0, site.start - start) : max(0, site.end - start)] = False
        confidence = (
            stretch.pile.confidence(start, end) if stretch.pile else np.zeros((end - start, 4), np.int32)
        )
        return blocks.reference_blocks(self._reference, stretch.place, confidence, in_blocks, ploidy)


def _clear_of(higher: Sequence[Site], lower: Sequence[Site], window_starts: I64) -> list[Site]:
    """A site spells out all that its window found under it, so one of a lower ploidy there would repeat that."""

    def place(site: Site) -> Interval:
        """Each window poses as a contig."""
        return Interval(int(window_starts.searchsorted(site.start, "right")), site.start, site.end)

    is_repeated = Intervals(map(place, higher)).overlapping(spans_of(map(place, lower)))
    return list(compress(lower, ~is_repeated))

"""From a region's reads to its VCF lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Final

import numpy as np

from mpiseq import __version__
from mpiseq.arrays import Bool
from mpiseq.errors import UsageError
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import Records, Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.base import Caller, CallRegion, Calls, count_changes
from mpiseq.tools.callers.depth_cap import CappedReads
from mpiseq.tools.callers.haplotype import _native, blocks, sites
from mpiseq.tools.callers.haplotype.sites import Site
from mpiseq.tools.callers.haplotype.stretches import INFLUENCE, LONGEST_WINDOW, Stretch, stretches

_REVISION: Final = 3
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
        core = wanted = Intervals(region.core)
        if self._gvcf:
            wanted = core.padded(_BLOCK_INFLUENCE, self._reference.contigs)
            wanted = wanted if region.called is None else wanted.intersect(region.called)
        parts = []
        for stretch in stretches(reads, self._reference, wanted, fill=self._gvcf):
            contig = stretch.place.contig
            called = self._call_sites(stretch, wanted, region.ploidy)
            owned = _holds(core.intersect([stretch.place]), contig, [site.start for site in called])
            parts.append(self._lines(contig, list(compress(called, owned))))
            if self._gvcf:
                spacers = self._blocks(stretch, wanted, called, region.ploidy)
                parts.append(spacers.take(np.flatnonzero(region.owns(spacers.loci()))))
        calls = Calls.merged(parts)
        return replace(calls, stats=replace(calls.stats, capped_reads=reads.left_out))

    def _call_sites(self, stretch: Stretch, wanted: Intervals, ploidy: int) -> list[Site]:
        """The wanted sites that start in the stretch and, for a gVCF, those that may reach into it."""
        if not stretch.pile:
            return []
        contig, start, end = stretch.place
        near = wanted.intersect([Interval(contig, max(0, start - LONGEST_WINDOW * self._gvcf), end)])
        windows = stretch.pile.windows()
        is_needed = near.overlapping(Spans(np.full(len(windows), contig), *windows.T))
        called = stretch.pile.call(windows[is_needed], ploidy, self.uses_avx2)
        return list(compress(called, _holds(near, contig, [site.start for site in called])))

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


def _holds(intervals: Intervals, contig: int, positions: Sequence[int]) -> Bool:
    starts = np.array(positions, np.int64)
    return intervals.overlapping(Spans(np.full(len(starts), contig), starts, starts + 1))

"""From the VCF that a program wrote for a padded region to the calls of the region's core."""

import gzip
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mpiseq.errors import ToolError
from mpiseq.formats import bgzf, vcf
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.vcf import Variant
from mpiseq.tools.callers.base import CallRegion, Calls, count_changes


def read_calls(
    path: Path, program: str, region: CallRegion, reference: Reference, capped_reads: int
) -> Calls:
    """The region's lines, spelt as the program spelt them, and its called part of each block."""
    try:
        declarations, found = vcf.parse(_text(path), reference.contigs)
        _check_places(found, region.core, reference)
    except ValueError as error:
        first = region.core[0]
        raise ToolError(
            f"{program} exited with status 0 on the region from {reference.contigs[first.contig].name}:"
            f"{first.start + 1}, but {error}. It must write a whole VCF for the BAM that it is given."
        ) from error
    sites = region.keep([variant for variant in found if not variant.is_block], reference)
    blocks = _clipped_blocks((variant for variant in found if variant.is_block), region, reference)
    variants = sorted([*sites, *blocks], key=lambda variant: variant[:2])
    return Calls.of_lines(
        [variant.line(reference.contigs) for variant in variants],
        [Interval(variant.contig, variant.start, variant.end) for variant in variants],
        replace(count_changes(variant.called_alleles for variant in variants), capped_reads=capped_reads),
        [*declarations, *vcf.missing_declarations(declarations, variants)],
    )


def _text(path: Path) -> bytes:
    written = [file for file in (path, Path(f"{path}.gz")) if file.is_file()]
    if not written:
        raise ValueError("it wrote no VCF")
    content = written[0].read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    if bgzf.lacks_end(written[0]):
        raise ValueError("the VCF is truncated: bgzip's end-of-file block is missing")
    try:
        return gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"the VCF is truncated or damaged: {error}") from error


def _check_places(variants: Sequence[Variant], core: Sequence[Interval], reference: Reference) -> None:
    given = {interval.contig for interval in core}
    for variant in variants:
        name, length, _ = reference.contigs[variant.contig]
        if variant.contig not in given:
            raise ValueError(f"the VCF has a line on {name}, a contig that is not in the region")
        if not 0 <= variant.start < variant.end <= length:
            raise ValueError(f"the VCF's line at {name}:{variant.start + 1} does not lie within the contig")


def _clipped_blocks(blocks: Iterable[Variant], region: CallRegion, reference: Reference) -> Iterator[Variant]:
    called = list(region.called_near(Intervals(region.core), 0, reference.contigs))
    ends = [(interval.contig, interval.end) for interval in called]
    for block in blocks:
        for index in range(bisect_right(ends, block[:2]), len(called)):
            contig, start, end = called[index]
            if (contig, start) >= (block.contig, block.end):
                break
            yield _clipped(block, start, end, reference)


def _clipped(block: Variant, start: int, end: int, reference: Reference) -> Variant:
    if block.start < start:
        base = reference.fetch(Interval(block.contig, start, start + 1))
        block = block._replace(start=start, alleles=(base, *block.alleles[1:]))
    return block.ending_at(end) if end < block.end else block

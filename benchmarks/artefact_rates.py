"""Measure the library artefacts in truth sets' reads, so that simulated rates can be held against real ones."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Final, NamedTuple

import numpy as np
import pysam

from benchmarks import truth_command
from benchmarks.tables import markdown_table, median_cell
from benchmarks.truth_sets import SETS, TruthSet, truth_set
from mpiseq.arrays import I64, Bool
from mpiseq.simulation.genome import reverse_complement
from mpiseq.simulation.variants import genotyped_records

_DEFAULT_SETS: Final = ("hg002-hard", "tune-messy", "na12878-wgs", "na12878-lanes", "tune-30x")
_MAX_BASES: Final = 300_000
_SKIPPED_FLAGS: Final = 0xD04  # Unmapped, secondary, duplicate or supplementary.
_MIN_MAPQ: Final = 20
_ADAPTER: Final = b"AGATCGGAAGAG"
_SEED: Final = 13
_REACH: Final = 600
_MARGIN: Final = 10
_RECURRENT: Final = 3
_REPEATS: Final = {
    "homopolymers of 5-7": rb"(.)(?<!\1\1)\1{4,6}(?!\1)",
    "homopolymers of 8-11": rb"(.)(?<!\1\1)\1{7,10}(?!\1)",
    "homopolymers of 12-20": rb"(.)(?<!\1\1)\1{11,19}(?!\1)",
    "6 or more dinucleotides": rb"((.)(?!\2).)\1{5,}",
}

Reads = Sequence[pysam.AlignedSegment]


class Fold(NamedTuple):
    """A read runs through a lead, a stem, a loop and the stem's other arm, then back along the other strand."""

    ends: tuple[int, int]
    """Of the inverted repeat, in the reference."""
    lead: int
    stem: int
    loop: int
    """Negative if the read resumes ahead of where it turned."""


def find_fold(read: bytes, reference: bytes, near: int) -> Fold | None:
    """The first place at which a read, as sequenced, leaves the reference, if it goes on along the other strand."""
    offset = max(0, near - _REACH)
    window = reference[offset : near + _REACH]
    strands = window + reverse_complement(window)
    if (start := strands.find(read[:_SEED])) < 0:
        return None
    turn = _shared_length(read, strands[start:])
    resumed = strands.find(read[turn : turn + _SEED])
    if turn + _SEED > len(read) or resumed < 0 or (start < len(window)) == (resumed < len(window)):
        return None
    if read[: turn + _SEED] in strands:  # It runs straight on in another copy of a repeat.
        return None
    stem = _shared_length(read[:turn][::-1], strands[:resumed][::-1])
    first, last = len(strands) - resumed, start + turn
    left, right = sorted(offset + min(end, len(strands) - end) for end in (first, last))
    return Fold((left, right), first - start, stem, last - first - 2 * stem)


def _shared_length(one: bytes, other: bytes) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def rates(sample: TruthSet) -> dict[str, str]:
    """Of the first contig alone, so that the second one of hg002-hard stays unseen."""
    regions = [line.split() for line in sample.confident.read_text().splitlines()]
    contig, start = regions[0][0], int(regions[0][1])
    # Gaps are kept, as NA12878's regions leave out the very repeats at which stutter shows.
    end = min(start + _MAX_BASES, max(int(region[2]) for region in regions if region[0] == contig))
    with pysam.FastaFile(str(sample.reference)) as fasta, pysam.AlignmentFile(str(sample.bam())) as bam:
        reference = fasta.fetch(contig, 0, end + _REACH).upper().encode()
        reads = [read for read in bam.fetch(contig, start, end) if not read.flag & _SKIPPED_FLAGS]
    plain = np.ones(end - start, np.bool_)
    for variant, _ in genotyped_records(sample.truth):
        if variant.contig == contig and variant.end > start:
            plain[max(0, variant.start - start - _MARGIN) : variant.end - start + _MARGIN] = False

    texts = [(read.get_forward_sequence() or "").encode() for read in reads]
    folds = [find_fold(text, reference, r.reference_start) for r, text in zip(reads, texts, strict=True)]
    straight = [
        r for r, fold in zip(reads, folds, strict=True) if not fold and r.mapping_quality >= _MIN_MAPQ
    ]
    return {
        "kb measured": f"{len(plain) / 1000:.0f}",
        "depth without duplicates": f"{sum(map(len, texts)) / len(plain):.0f}",
        **_fold_rates(reads, folds, len(plain)),
        "reads that run into adapter, %": _percent([_ADAPTER in text for text in texts]),
        "reads with a reversed adapter, %": _percent([reverse_complement(_ADAPTER) in t for t in texts]),
        **_error_rates(straight, reference[start:end], start, plain),
        **_stutter_rates(straight, reference[start:end], start, plain),
    }


def _fold_rates(reads: Reads, folds: Sequence[Fold | None], length: int) -> dict[str, str]:
    mates = [
        [f for read, f in zip(reads, folds, strict=True) if read.is_read2 == second] for second in (0, 1)
    ]
    hairpins = [fold for fold in mates[1] if fold and fold.loop >= 0]
    places = Counter(fold.ends for fold in folds if fold)
    return {
        "first reads that fold, %": _percent([bool(fold) for fold in mates[0]]),
        "second reads that fold, %": _percent([bool(fold) for fold in mates[1]]),
        "their median lead": median_cell((fold.lead for fold in hairpins), ".0f"),
        "their median stem": median_cell((fold.stem for fold in hairpins), ".0f"),
        "their median loop": median_cell((fold.loop for fold in hairpins), ".0f"),
        f"folds in {_RECURRENT} or more reads, per Mb": (
            f"{sum(count >= _RECURRENT for count in places.values()) / length * 1e6:.0f}"
        ),
    }


def _aligned_bases(reads: Reads, start: int) -> Iterator[I64]:
    """For each read, rows of place, strand, base and quality."""
    for read in reads:
        cycles, places = np.array(read.get_aligned_pairs(matches_only=True)).T
        bases = np.frombuffer((read.query_sequence or "").encode(), np.uint8)[cycles]
        qualities = np.array(read.query_qualities)[cycles]
        yield np.stack([places - start, np.full(len(places), read.is_reverse), bases, qualities])


def _error_rates(reads: Reads, reference: bytes, start: int, plain: Bool) -> dict[str, str]:
    """A one-strand error is the same wrong base in a fifth or more of one strand's reads, and none of the other's."""
    table = np.concatenate([*_aligned_bases(reads, start)], axis=1, dtype=np.int32)
    table = table[:, (table[0] >= 0) & (table[0] < len(plain))]
    table = table[:, plain[table[0]]]
    depths = np.bincount(2 * table[0] + table[1], minlength=2 * len(plain)).reshape(-1, 2)
    wrong = table[:, table[2] != np.frombuffer(reference, np.uint8)[table[0]]].T.tolist()
    counts = Counter((place, strand, base) for place, strand, base, _ in wrong)
    sites = {
        (place, strand, base)
        for (place, strand, base), count in counts.items()
        if count >= max(_RECURRENT, depths[place, strand] / 5)
        and depths[place, 1 - strand] >= _RECURRENT
        and not counts[place, 1 - strand, base]
    }
    return {
        "mismatches, %": f"{100 * len(wrong) / depths.sum():.2f}",
        "mismatches of Q30 or more, %": f"{100 * sum(row[3] >= 30 for row in wrong) / depths.sum():.3f}",
        "one-strand errors, per Mb": f"{len(sites) / plain.sum() * 1e6:.0f}",
        "their median base quality": median_cell((row[3] for row in wrong if tuple(row[:3]) in sites), ".0f"),
    }


def _stutter_rates(reads: Reads, reference: bytes, start: int, plain: Bool) -> dict[str, str]:
    """The reads that span a repeat and have a gap in it. Where over 40% do, it may be a variant, and is left out."""
    spans = np.array([(read.reference_start, read.reference_end) for read in reads]) - start
    gaps = np.array(
        [(row, block[1] - start) for row, read in enumerate(reads) for block in read.get_blocks()[:-1]],
        np.int64,
    ).reshape(-1, 2)
    cells = {}
    for name, pattern in _REPEATS.items():
        slipped: list[bool] = []
        for repeat in re.finditer(pattern, reference):
            left, right = repeat.span()
            spanning = np.flatnonzero((spans[:, 0] <= left - _MARGIN) & (spans[:, 1] >= right + _MARGIN))
            gapped = np.isin(spanning, gaps[(gaps[:, 1] >= left - 1) & (gaps[:, 1] <= right), 0])
            if plain[left:right].all() and gapped.sum() <= 0.4 * len(gapped):
                slipped += gapped.tolist()
        cells[f"stutter at {name}, %"] = _percent(slipped)
    return cells


def _percent(flags: Sequence[bool]) -> str:
    return f"{100 * sum(flags) / len(flags):.2f}" if flags else "-"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("artefact_rates", __doc__)
    truth_command.add_sets(parser, SETS, _DEFAULT_SETS)
    return truth_command.run(_report, truth_command.parse(parser, arguments))


def _report(options: argparse.Namespace) -> None:
    columns = [rates(truth_set(name, options.data, options.work, options.span)) for name in options.sets]
    rows = [[measure, *(column[measure] for column in columns)] for measure in columns[0]]
    print(markdown_table([["", *options.sets], *rows]))


if __name__ == "__main__":
    sys.exit(main())

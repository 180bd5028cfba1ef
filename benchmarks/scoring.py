"""Precision and recall of variant calls, by haplotype, so that two spellings of one change agree.

Alleles are split into edits, and edits that lie close together form a cluster. A cluster is right as a whole
if the truth and the calls can be phased into the same two haplotypes. Otherwise each edit is right only if
the other side has it too, with the same genotype.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from operator import eq
from pathlib import Path
from typing import Final, NamedTuple

import pysam

from mpiseq.errors import InputError
from mpiseq.simulation.sample import MIN_QUAL
from mpiseq.simulation.variants import Variant, genotyped_records, left_aligned

_CLUSTER_GAP: Final = 40
_MAX_HETEROZYGOUS: Final = 9
"""Each one doubles the phasings to try. Clusters with more are compared edit by edit."""


@dataclass(frozen=True)
class Counts:
    true_positives: int
    """Counted as the truth spells them."""
    false_positives: int
    false_negatives: int

    @property
    def errors(self) -> int:
        return self.false_positives + self.false_negatives

    @property
    def precision(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_negatives)

    @property
    def f1(self) -> float:
        return 2 * self.true_positives / max(1, 2 * self.true_positives + self.errors)


class Accuracy(NamedTuple):
    snps: Counts
    indels: Counts


class _Edit(NamedTuple):
    start: int
    removed: str
    added: str
    copies: int

    @property
    def end(self) -> int:
        return self.start + len(self.removed)

    @property
    def is_snp(self) -> bool:
        return len(self.removed) == len(self.added)


class Source(NamedTuple):
    edit: _Edit
    variant: Variant
    quality: float


class _Contig(NamedTuple):
    text: str
    is_confident: Callable[[int], bool]
    truth: list[Source]
    calls: list[Source]


class Comparison:
    """The first sample's unfiltered calls and the truth, within the `confident` BED file, at any QUAL."""

    def __init__(self, reference: Path, truth: Path, confident: Path, calls: Path) -> None:
        sides = _by_contig(truth), _by_contig(calls)
        self._contigs = []
        with pysam.FastaFile(str(reference)) as fasta:
            for name, intervals in read_bed(confident).items():
                if name not in fasta:
                    raise InputError(
                        f"{confident} names contig {name}, which {reference} lacks; use its own reference"
                    )
                text = fasta.fetch(name).upper()
                expected, called = (
                    [
                        Source(edit, variant, quality)
                        for variant, quality in side[name]
                        for edit in _edits(text, variant)
                    ]
                    for side in sides
                )
                self._contigs.append(_Contig(text, membership(intervals), expected, called))

    def accuracy(self, min_qual: float = MIN_QUAL) -> Accuracy:
        tally = Counter((source.edit.is_snp, verdict) for source, verdict in self.verdicts(min_qual))
        return Accuracy(
            *(Counts(*(tally[snp, v] for v in ("found", "false", "missed"))) for snp in (True, False))
        )

    def confident_calls(self) -> set[Variant]:
        return {
            call.variant
            for contig in self._contigs
            for call in contig.calls
            if contig.is_confident(call.edit.start)
        }

    def verdicts(self, min_qual: float) -> Iterator[tuple[Source, str]]:
        for text, is_confident, truth, calls in self._contigs:
            for cluster in _clusters(truth, [call for call in calls if call.quality >= min_qual]):
                for source, verdict in _judge(text, *cluster):
                    if is_confident(source.edit.start):
                        yield source, verdict


def score(reference: Path, truth: Path, confident: Path, calls: Path, min_qual: float = MIN_QUAL) -> Accuracy:
    """Score the first sample's unfiltered calls of at least `min_qual`, within the `confident` BED file."""
    return Comparison(reference, truth, confident, calls).accuracy(min_qual)


def _by_contig(path: Path) -> defaultdict[str, list[tuple[Variant, float]]]:
    records = defaultdict(list)
    for variant, quality in genotyped_records(path):
        records[variant.contig].append((variant, quality))
    return records


def read_bed(path: Path) -> dict[str, list[tuple[int, int]]]:
    intervals = defaultdict(list)
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        match line.split():
            case [] | ["track" | "browser", *_]:
                pass
            case [comment, *_] if comment.startswith("#"):
                pass
            case [contig, start, end, *_] if start.isdecimal() and end.isdecimal():
                intervals[contig].append((int(start), int(end)))
            case _:
                raise InputError(f"{path}, line {number}: a BED line needs a contig, a start and an end")
    return intervals


def membership(intervals: Iterable[tuple[int, int]]) -> Callable[[int], bool]:
    starts, ends = zip(*sorted(intervals), strict=True)
    reaches = [0, *accumulate(ends, max)]
    return lambda position: bool(position < reaches[bisect_right(starts, position)])


def _edits(text: str, variant: Variant) -> Iterator[_Edit]:
    """The called alleles less the bases they share with the reference: single SNPs, left-aligned indels."""
    for number, copies in Counter(variant.genotype).items():
        ref, alt = variant.alleles[0], variant.alleles[number]
        if not number or not alt.isalpha():
            continue
        if len(ref) == len(alt):
            for at, (old, new) in enumerate(zip(ref, alt, strict=True), variant.start):
                if old != new:
                    yield _Edit(at, old, new, copies)
            continue
        tail = _shared_length(ref[::-1], alt[::-1])
        ref, alt = ref[: len(ref) - tail], alt[: len(alt) - tail]
        head = _shared_length(ref, alt)
        start, ref, alt = variant.start + head, ref[head:], alt[head:]
        if not alt:
            start, ref = left_aligned(text, start, ref)
        elif not ref:
            start, alt = left_aligned(text, start, alt)
        yield _Edit(start, ref, alt, copies)


def _shared_length(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _clusters(truth: list[Source], calls: list[Source]) -> list[tuple[list[Source], list[Source]]]:
    clusters: list[tuple[list[Source], list[Source]]] = []
    reach = -1
    for source, side in sorted((one, side) for side, sources in enumerate([truth, calls]) for one in sources):
        if source.edit.start > reach:
            clusters.append(([], []))
        clusters[-1][side].append(source)
        reach = max(reach, source.edit.end + _CLUSTER_GAP)
    return clusters


def _judge(text: str, truth: list[Source], calls: list[Source]) -> list[tuple[Source, str]]:
    expected, called = [source.edit for source in truth], [source.edit for source in calls]
    start, end = min(edit.start for edit in expected + called), max(edit.end for edit in expected + called)
    if expected == called or _phasings(text, start, end, expected) & _phasings(text, start, end, called):
        return [(source, "found") for source in truth]
    verdicts = [(source, "found" if source.edit in called else "missed") for source in truth]
    return verdicts + [(source, "false") for source in calls if source.edit not in expected]


def _phasings(text: str, start: int, end: int, edits: Sequence[_Edit]) -> set[frozenset[str]]:
    """Every pair of haplotypes that sorted edits can make of `text[start:end]`."""
    if sum(edit.copies == 1 for edit in edits) > _MAX_HETEROZYGOUS:
        return set()
    # A haplotype grows from the left: its bases so far, and how far into the reference they go.
    pairs = {(("", start), ("", start))}
    for edit in edits:
        for _ in range(edit.copies):
            # Each copy goes on the first haplotype, which then becomes the second.
            choices = pairs | {(b, a) for a, b in pairs} if edit.copies == 1 else pairs
            pairs = {
                (other, (bases + text[done : edit.start] + edit.added, edit.end))
                for (bases, done), other in choices
                if done <= edit.start
            }
    return {frozenset(bases + text[done:end] for bases, done in pair) for pair in pairs}

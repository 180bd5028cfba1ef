"""Score calls of alleles that few molecules carry: in deep simulated reads, and in mixtures of two people."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import permutations
from pathlib import Path
from statistics import mean
from typing import Final

import pysam

from benchmarks import truth_command
from benchmarks.alleles import KINDS, Allele, Amounts, Measure, amounts_in, of_kind
from benchmarks.mixtures import Mixture, calls_with, family_member, family_mixture, simulated_mixture
from benchmarks.scoring import read_bed
from benchmarks.tables import markdown_table, share_cell
from benchmarks.truth_sets import TruthSet

_DEEP: Final = Mixture(
    haplotypes=50,
    most_copies=1,
    depth=1000,
    start=24_000_000,
    length=48_800,
    snp_rate=4e-3,
    indel_rate=8e-4,
    seed=302,
)
_UNIT: Final = 16_000
"""About a mitochondrial genome."""
_PEOPLE: Final = "father", "mother", "son"
_SHARES: Final = 0.05, 0.2
_MIN_QUALITY: Final = 20
_MANY_READS: Final = 3
_OPTIONS: Final = {
    "haplotype": ["--min-fraction", "0.01"],
    "freebayes": ["--max-depth", "0", "--caller-args=--pooled-continuous -F 0.01 -C 2 -m 20 -q 20"],
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("minor_variants", __doc__)
    truth_command.add_callers(parser)
    parts = ["simulated", "real"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: both")
    return truth_command.run(_report, truth_command.parse(parser, arguments))


def _report(options: argparse.Namespace) -> None:
    if "simulated" in options.parts:
        print(
            f"Simulated at {_DEEP.depth:,}x, with each variant in {1 / _DEEP.haplotypes:.0%} of molecules.\n"
        )
        print(f"{_simulated_table(options)}\n", flush=True)
    if "real" in options.parts:
        print("Real: the minor person's own alleles, summed over six mixtures. Mates count as one read.\n")
        print(f"{_real_table(options)}\n")


def _simulated_table(options: argparse.Namespace) -> str:
    sample = simulated_mixture("minor-variants", _DEEP, options.data, options.work)
    truth = amounts_in(sample.truth, sample)
    length = sum(end - start for parts in read_bed(sample.confident).values() for start, end in parts)
    rows = [["caller", "type", "true", "found", "recall", "false", "false per 16 kb", "mean AF"]]
    for name, calls in _call_sets(sample, options.callers, ploidy=1):
        rows += [[name, kind, *simulated_cells(of_kind(kind, truth), calls, kind, length)] for kind in KINDS]
    return markdown_table(rows)


def simulated_cells(expected: Set[Allele], calls: Amounts, kind: str, length: int) -> list[str]:
    shares, false = (
        [calls[allele] for allele in expected & calls.keys()],
        len(of_kind(kind, calls) - expected),
    )
    recall, mean_share = share_cell(len(shares), len(expected)), f"{mean(shares):.4f}" if shares else "-"
    return [
        str(len(expected)),
        str(len(shares)),
        recall,
        str(false),
        f"{false * _UNIT / length:.1f}",
        mean_share,
    ]


def _real_table(options: argparse.Namespace) -> str:
    source, work = options.data / "ceph-trio", options.work / "ceph-trio"
    own = {}
    for person in _PEOPLE:
        sample = family_member(person, source, work)
        own[person] = amounts_in(calls_with(sample, "haplotype"), sample).keys()

    tallies: dict[tuple[float, str], Counter[object]] = defaultdict(Counter)
    for share in _SHARES:
        for major, minor in permutations(_PEOPLE, 2):
            sample = family_mixture(major, minor, share, source, work)
            reads = {allele: reads_with(allele, sample.bam()) for allele in own[minor] - own[major]}
            for name, calls in _call_sets(sample, options.callers, ploidy=2):
                tallies[share, name] += mixture_tally(reads, own[major], calls.keys())

    bins = [*(f"with {count}" for count in range(_MANY_READS)), f"with {_MANY_READS}+ reads"]
    rows = [["minor", "caller", "alleles", "found", "recall", "false SNPs", "false indels", *bins]]
    for (share, name), tally in tallies.items():
        counts = [(tally["found", reads], tally["true", reads]) for reads in range(len(bins))]
        found, true = map(sum, zip(*counts, strict=True))
        rows.append([f"{share:.0%}", name, str(true), str(found), share_cell(found, true)])
        rows[-1] += [str(tally["false", kind]) for kind in KINDS] + [f"{n} of {all_}" for n, all_ in counts]
    return markdown_table(rows)


def mixture_tally(reads: dict[Allele, int], major: Set[Allele], called: Set[Allele]) -> Counter[object]:
    """`reads` has the alleles that only the minor person has."""
    tally: Counter[object] = Counter(("false", allele.kind) for allele in called - major - reads.keys())
    for allele, count in reads.items():
        tally["true", min(count, _MANY_READS)] += 1
        tally["found", min(count, _MANY_READS)] += allele in called
    return tally


def reads_with(allele: Allele, bam: Path) -> int:
    """The fragments that the aligner shows with it, which writes an indel at its leftmost place too."""
    growth = len(allele.added) - len(allele.removed)
    at = allele.start - bool(growth)

    def shows(read: pysam.PileupRead) -> bool:
        place, bases = read.query_position, read.alignment.query_sequence or ""
        return read.indel == growth if growth else place is not None and bases[place] == allele.added

    with pysam.AlignmentFile(str(bam)) as reads:
        columns = reads.pileup(allele.contig, at, at + 1, truncate=True, min_mapping_quality=_MIN_QUALITY)
        return len(
            {read.alignment.query_name for column in columns for read in column.pileups if shows(read)}
        )


def _call_sets(sample: TruthSet, callers: Sequence[str], ploidy: int) -> Iterator[tuple[str, Amounts]]:
    """freebayes's QUAL is that of a genotype, so it is filtered by its counts instead."""
    measures: dict[str, dict[str, Measure]] = {
        "haplotype": {"haplotype": reported_shares},
        "freebayes": {"freebayes": _observed_shares, "freebayes, both strands": _shares_on_both_strands},
    }
    for caller in dict.fromkeys(callers):
        vcf = calls_with(sample, caller, ["--ploidy", str(ploidy), *_OPTIONS[caller]])
        for name, measure in measures[caller].items():
            yield name, amounts_in(vcf, sample, measure)


def reported_shares(record: pysam.VariantRecord) -> list[float]:
    return list(record.samples[0]["AF"])


def _observed_shares(record: pysam.VariantRecord) -> list[float]:
    return [count / record.info["DP"] for count in record.info["AO"]]


def _shares_on_both_strands(record: pysam.VariantRecord) -> list[float]:
    strands = zip(_observed_shares(record), record.info["SAF"], record.info["SAR"], strict=True)
    return [share if forward and reverse else 0 for share, forward, reverse in strands]


if __name__ == "__main__":
    sys.exit(main())

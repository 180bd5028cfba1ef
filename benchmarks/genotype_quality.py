"""Check that the haplotype caller's genotypes follow its PLs, and are wrong as often as their GQs say."""

import argparse
import sys
from bisect import bisect_right
from collections.abc import Sequence
from math import comb
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks import truth_command
from benchmarks.alleles import passing_records
from benchmarks.scoring import Comparison
from benchmarks.tables import markdown_table
from benchmarks.truth_sets import REPORTED, SETS, Simulated, truth_set

_FAR_BEHIND: Final = 20
_BINS: Final = {0: "under 15", 15: "15-24 (GQ 20)", 25: "25-34", 35: "35-44 (GQ 40)", 45: "45 and more"}
"""By their lowest GQ."""


class Call(NamedTuple):
    gq: int
    is_wrong: bool


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("genotype_quality", __doc__)
    truth_command.add_sets(parser, SETS, REPORTED)
    return truth_command.run(_report, truth_command.parse(parser, arguments))


def lag(genotype: Sequence[int], likelihoods: Sequence[int]) -> int:
    """How far a genotype's PL is behind the best, at any ploidy."""
    index = sum(comb(allele + place, place + 1) for place, allele in enumerate(sorted(genotype)))
    return likelihoods[index] - min(likelihoods)


def judged_calls(comparison: Comparison, vcf: Path) -> list[Call]:
    """A line that lacks one of the site's true alleles is wrong too."""
    wrong = {source.variant[:2] for source, verdict in comparison.verdicts(0) if verdict != "found"}
    confident = {variant[:2] for variant in comparison.confident_calls()}
    return [
        Call(record.samples[0]["GQ"], site in wrong)
        for record in passing_records(vcf)
        if (site := (record.chrom, record.start)) in confident
    ]


def calibration_rows(calls: Sequence[Call]) -> list[list[str]]:
    rows = []
    for number, label in enumerate(_BINS.values(), 1):
        binned = [call for call in calls if bisect_right(list(_BINS), call.gq) == number]
        wrong, expected = sum(call.is_wrong for call in binned), sum(10 ** (-call.gq / 10) for call in binned)
        ratio = f"{wrong / expected:.2f}" if binned else "-"
        rows.append([label, str(len(binned)), str(wrong), f"{expected:.3g}", ratio])
    return rows


def _report(options: argparse.Namespace) -> None:
    lags: dict[str, list[int]] = {}
    judged: dict[str, list[Call]] = {}
    for name in options.sets:
        sample = truth_set(name, options.data, options.work, options.span)
        vcf = sample.calls("haplotype", again=True)
        lags[name] = [
            lag(record.samples[0]["GT"], record.samples[0]["PL"]) for record in passing_records(vcf)
        ]
        if isinstance(SETS[name], Simulated):
            judged[name] = judged_calls(
                Comparison(sample.reference, sample.truth, sample.confident, vcf), vcf
            )

    lags["all"] = [one for some in lags.values() for one in some]
    rows = [["set", "passing calls", f"GT's PL {_FAR_BEHIND} or more behind"]]
    rows += [
        [name, str(len(some)), str(sum(one >= _FAR_BEHIND for one in some))] for name, some in lags.items()
    ]
    print(markdown_table(rows))
    if len(judged) > 1:
        judged["all"] = [call for calls in judged.values() for call in calls]
    if judged:
        rows = [["set", "GQ", "calls", "wrong", "expected", "wrong / expected"]]
        rows += [[name, *row] for name, calls in judged.items() for row in calibration_rows(calls)]
        print(f"\nPassing calls in the confident regions of simulated sets.\n\n{markdown_table(rows)}")


if __name__ == "__main__":
    sys.exit(main())

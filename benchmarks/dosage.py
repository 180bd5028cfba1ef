"""Score the number of copies that callers give each allele of a simulated tetraploid."""

import argparse
import sys
from collections.abc import Sequence
from typing import Final, NamedTuple

from benchmarks import truth_command
from benchmarks.alleles import KINDS, Amounts, amounts_in, of_kind
from benchmarks.mixtures import Mixture, calls_with, simulated_mixture
from benchmarks.tables import markdown_table
from mpiseq.simulation.sample import MIN_QUAL

_TETRAPLOID: Final = Mixture(
    haplotypes=4,
    most_copies=4,
    depth=80,
    start=23_000_000,
    length=200_000,
    snp_rate=3e-3,
    indel_rate=1e-3,
    seed=301,
)


class Dosages(NamedTuple):
    true_sites: int
    right_dosage: int
    wrong_dosage: int
    missed: int
    false: int


def main(arguments: Sequence[str] | None = None) -> int:
    parser = truth_command.new_parser("dosage", __doc__)
    truth_command.add_callers(parser)
    return truth_command.run(_report, truth_command.parse(parser, arguments))


def dosages(kind: str, truth: Amounts, calls: Amounts) -> Dosages:
    expected, called = of_kind(kind, truth), of_kind(kind, calls)
    found = expected & called
    right = sum(truth[allele] == calls[allele] for allele in found)
    return Dosages(len(expected), right, len(found) - right, len(expected - found), len(called - found))


def _report(options: argparse.Namespace) -> None:
    sample = simulated_mixture("tetraploid", _TETRAPLOID, options.data, options.work)
    truth = amounts_in(sample.truth, sample)
    rows = [["caller", "type", *(name.replace("_", " ") for name in Dosages._fields)]]
    for caller in options.callers:
        calls = amounts_in(calls_with(sample, caller, ["--ploidy", str(_TETRAPLOID.haplotypes)]), sample)
        rows += [[caller, kind, *map(str, dosages(kind, truth, calls))] for kind in KINDS]
    print(f"A tetraploid at {_TETRAPLOID.depth}x. Passing calls with a QUAL of {MIN_QUAL} or more.\n")
    print(markdown_table(rows))


if __name__ == "__main__":
    sys.exit(main())

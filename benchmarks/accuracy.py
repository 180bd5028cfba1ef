"""Score every caller on every truth set, by haplotype and by type of variant."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import pysam

from benchmarks import truth_command
from benchmarks.precision_recall import Curve, plot
from benchmarks.scoring import Comparison
from benchmarks.tables import markdown_table
from benchmarks.truth_sets import REPORTED, SETS, truth_set
from mpiseq.options.values import at_least
from mpiseq.simulation.sample import MIN_QUAL
from mpiseq.simulation.variants import Variant
from mpiseq.tools.callers import CALLERS

_JSON_VERSION: Final = 1
_DEFAULT_CALLERS: Final = [name for name in ("bcftools", "freebayes", "haplotype") if name in CALLERS]
_THRESHOLDS: Final = (0, 1, 3, 6, 10, 15, 20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 300, 500, 1000)

Curves = Mapping[str, Mapping[str, Curve]]
"""By set and caller."""


def main(arguments: Sequence[str] | None = None) -> int:
    return truth_command.run(_report, _parse(arguments))


def _report(options: argparse.Namespace) -> None:
    results, picture = options.work / "accuracy.json", options.work / "precision-recall.png"
    curves = _compare(options)
    results.write_text(_as_json(curves, options))
    plot(curves, options.min_qual, picture)
    print(f"Passing calls with a QUAL of {options.min_qual} or more. A wrong genotype is false and missed.\n")
    print(table(curves, options.min_qual))
    print(f"Wrote {results} and {picture}", file=sys.stderr)


def table(curves: Curves, min_qual: float) -> str:
    columns = [f"{kind} {column}" for kind in ("SNP", "indel") for column in ("TP", "FP", "FN", "F1")]
    rows = [["set", "caller", *columns, "errors"]]
    for name, callers in curves.items():
        for caller, curve in callers.items():
            row = [name, caller]
            for counts in curve[min_qual]:
                row += [*map(str, vars(counts).values()), f"{counts.f1:.4f}"]
            rows.append([*row, str(sum(counts.errors for counts in curve[min_qual]))])
    return markdown_table(rows)


class Mistake(NamedTuple):
    verdict: str
    """Either "false" or "missed". A wrong genotype is one of each."""
    is_snp: bool
    variant: Variant
    """The record that it is part of: the caller's if false, the truth's if missed."""
    quality: float


def mistakes_in(comparison: Comparison, min_qual: float = MIN_QUAL) -> list[Mistake]:
    """One for each false positive and false negative, in order of position."""
    mistakes = (
        Mistake(verdict, edit.is_snp, variant, quality)
        for (edit, variant, quality), verdict in comparison.verdicts(min_qual)
        if verdict != "found"
    )
    return sorted(mistakes, key=lambda mistake: (mistake.variant.contig, mistake.variant.start))


def mistakes_table(mistakes: Sequence[Mistake], calls: Path) -> str:
    """Beside a missed variant stands what the indexed VCF has there, which may be filtered or of low QUAL."""
    rows = [["error", "type", "position", "alleles", "genotype", "QUAL", "called there"]]
    with pysam.VariantFile(str(calls)) as vcf:
        for verdict, is_snp, variant, quality in mistakes:
            rows.append(
                [
                    verdict,
                    "SNP" if is_snp else "indel",
                    f"{variant.contig}:{variant.start + 1}",
                    _spelled(variant.alleles),
                    "/".join(map(str, variant.genotype)),
                    f"{quality:.1f}" if verdict == "false" else "",
                    "" if verdict == "false" else "; ".join(_records_at(vcf, variant)),
                ]
            )
    return markdown_table(rows)


def _records_at(vcf: pysam.VariantFile, variant: Variant) -> Iterator[str]:
    for record in vcf.fetch(variant.contig, variant.start, variant.end):
        genotype = "/".join("." if number is None else str(number) for number in record.samples[0]["GT"])
        words = [str(record.pos), _spelled(record.alleles or ()), genotype, f"QUAL {record.qual or 0:.1f}"]
        yield " ".join([*words, *map(str, record.filter.keys())])


def _spelled(alleles: Sequence[str]) -> str:
    return f"{alleles[0]}>{','.join(alleles[1:])}"


def _compare(options: argparse.Namespace) -> Curves:
    thresholds = sorted({*_THRESHOLDS, options.min_qual})
    curves: dict[str, dict[str, Curve]] = {name: {} for name in options.sets}
    for name, callers in curves.items():
        sample = truth_set(name, options.data, options.work, options.span)
        for caller in dict.fromkeys(options.callers):
            calls = sample.calls(caller, again=caller in options.again)
            comparison = Comparison(sample.reference, sample.truth, sample.confident, calls)
            callers[caller] = {qual: comparison.accuracy(qual) for qual in thresholds}
            if options.errors and (mistakes := mistakes_in(comparison, options.min_qual)):
                print(f"{name}, {caller}\n\n{mistakes_table(mistakes, calls)}\n", flush=True)
    return curves


def _as_json(curves: Curves, options: argparse.Namespace) -> str:
    rows = [
        {"set": name, "caller": caller, "type": kind, "min_qual": qual, **vars(counts), "f1": counts.f1}
        for name, callers in curves.items()
        for caller, curve in callers.items()
        for qual, accuracy in curve.items()
        for kind, counts in accuracy._asdict().items()
    ]
    results = [row for row in rows if row["min_qual"] == options.min_qual]
    content = {"version": _JSON_VERSION, "span": options.span, "results": results, "curves": rows}
    return json.dumps(content, indent=1) + "\n"


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = truth_command.new_parser("accuracy", __doc__)
    truth_command.add_sets(parser, SETS, REPORTED)
    add = parser.add_argument
    callers = [name for name in CALLERS if name != "command"]
    add("--callers", nargs="+", choices=callers, default=_DEFAULT_CALLERS, help="default: %(default)s")
    add(
        "--again",
        nargs="+",
        action="extend",
        choices=callers,
        default=[],
        metavar="CALLER",
        help="do not reuse its calls",
    )
    add("--min-qual", type=at_least(0), default=MIN_QUAL, metavar="Q", help="default: %(default)s")
    add("--errors", action="store_true", help="list each false and each missed variant")
    options = truth_command.parse(parser, arguments)
    if idle := set(options.again) - set(options.callers):
        parser.error(f"--again names {', '.join(sorted(idle))}; add that to --callers")
    return options


if __name__ == "__main__":
    sys.exit(main())

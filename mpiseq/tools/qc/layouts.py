"""Statistics in the layouts of `samtools stats`, `bcftools stats` and mosdepth, which MultiQC reads."""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np

from mpiseq import __version__
from mpiseq.arrays import I64
from mpiseq.tools.qc.coverage import shares_at_least
from mpiseq.tools.qc.statistics import LONGEST_INDEL, Statistics
from mpiseq.tools.qc.tally import Tally
from mpiseq.tools.qc.variants import BASES

_MAIN_BULK = 0.99


def samtools_stats(statistics: Statistics) -> str:
    reads, pairs = statistics.reads, statistics.inserts // 2
    bulk = main_bulk(pairs.sum(axis=1))
    sizes, weights = np.arange(len(bulk)), bulk / max(1, bulk.sum())
    mean = sizes @ weights
    # samtools counts inserts of size 0 in the mean, and leaves them out of the squares.
    deviation = np.sqrt((sizes[1:] - mean) ** 2 @ weights[1:])
    inward, outward, other = pairs.sum(axis=0).tolist()
    sequences, written = reads["sequences"], statistics.qualities[1]
    numbers = {
        "raw total sequences": sequences,
        "filtered sequences": 0,
        "sequences": sequences,
        "1st fragments": reads["first_fragments"],
        "last fragments": reads["last_fragments"],
        "reads mapped": reads["mapped"],
        "reads mapped and paired": reads["mapped_and_paired"],
        "reads unmapped": sequences - reads["mapped"],
        "reads properly paired": reads["properly_paired"],
        "reads paired": reads["paired"],
        "reads duplicated": reads["duplicated"],
        "reads MQ0": reads["mapq_zero"],
        "reads QC failed": reads["qc_failed"],
        "non-primary alignments": reads["secondary"],
        "supplementary alignments": reads["supplementary"],
        "total length": reads["bases"],
        "bases mapped": reads["bases_mapped"],
        "bases mapped (cigar)": reads["bases_aligned"],
        "bases trimmed": 0,
        "bases duplicated": reads["bases_duplicated"],
        "mismatches": reads["mismatches"],
        "error rate": f"{_ratio(reads['mismatches'], reads['bases_aligned']):e}",
        "average length": f"{_ratio(reads['bases'], sequences):.0f}",
        "average quality": f"{_ratio(written @ np.arange(len(written)), reads['bases']):.1f}",
        "insert size average": f"{mean:.1f}",
        "insert size standard deviation": f"{deviation:.1f}",
        "inward oriented pairs": inward,
        "outward oriented pairs": outward,
        "pairs with other orientation": other,
        "pairs on different chromosomes": reads["mate_elsewhere"] // 2,
        "percentage of properly paired reads (%)": f"{100 * _ratio(reads['properly_paired'], sequences):.1f}",
    }
    return _text(
        *_origin("samtools stats"),
        *_section("SN", "key, value", ((f"{key}:", value) for key, value in numbers.items())),
        *_section(
            "IS",
            "insert size, pairs in all, inward, outward, other",
            ((size, sum(row), *row) for size, row in enumerate(pairs[: len(bulk)].tolist())),
        ),
    )


def mosdepth_summary(histogram: Tally, of_targets: bool) -> str:
    depths, bases = histogram
    length, total = int(bases.sum()), int(depths @ bases)
    row = (
        "total_region" if of_targets else "total",
        length,
        total,
        f"{total / length:.2f}",
        depths[0],
        depths[-1],
    )
    return "chrom\tlength\tbases\tmean\tmin\tmax\n" + "\t".join(map(str, row)) + "\n"


def mosdepth_distribution(histogram: Tally) -> str:
    """The share of the bases that reach each depth, until it rounds to nothing."""
    depths = np.union1d(histogram.keys, [0])[::-1]
    rows = zip(depths.tolist(), shares_at_least(histogram, depths).round(4).tolist(), strict=True)
    return "".join(f"total\t{depth}\t{share:.4f}\n" for depth, share in rows if share)


def main_bulk(pairs: I64) -> I64:
    """The histogram of insert sizes without the longest 1%, which are mostly chimeras."""
    running = np.cumsum(pairs)
    return pairs[: 1 + np.argmax(running / running[-1] > _MAIN_BULK)] if running[-1] else pairs[:0]


def bcftools_stats(statistics: Statistics, vcf_name: str) -> str:
    changes = statistics.substitutions.sum(axis=0)
    totals = {"samples": 1, **statistics.sites}
    lengths = enumerate(statistics.indels.tolist(), -LONGEST_INDEL)
    return _text(
        *_origin("bcftools stats"),
        *_section("ID", "id, file name", [(0, vcf_name)]),
        *_section("SN", "id, key, value", ((0, f"number of {key}:", value) for key, value in totals.items())),
        *_section(
            "TSTV",
            "id, ts, tv, ts/tv, and the same of the first ALT",
            [(0, *_ts_tv(changes), *_ts_tv(statistics.substitutions[0]))],
        ),
        *_section("IDD", "id, length (deletions negative), sites", ((0, *row) for row in lengths if row[1])),
        *_section(
            "ST",
            "id, type, count",
            ((0, f"{BASES[old]}>{BASES[new]}", changes[old, new]) for old, new in permutations(range(4), 2)),
        ),
    )


def _ts_tv(changes: I64) -> tuple[int, int, str]:
    transitions = int(np.trace(changes, 2) + np.trace(changes, -2))
    transversions = int(changes.sum()) - transitions
    return transitions, transversions, f"{_ratio(transitions, transversions):.2f}"


def _origin(tool: str) -> list[str]:
    return [
        f"# Counted by mpiseq {__version__}, in part of the layout of {tool}. That program was not run.",
        f'# MultiQC knows the layout by the words "This file was produced by {tool}".',
    ]


def _section(tag: str, columns: str, rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield f"# {tag}: {columns}"
    for row in rows:
        yield "\t".join([tag, *map(str, row)])


def _text(*lines: str) -> str:
    return "\n".join(lines) + "\n"


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0

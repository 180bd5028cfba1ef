"""The metrics file of Picard MarkDuplicates."""

import math
import re
from collections.abc import Sequence

from mpiseq.tools.duplicates.counts import UNKNOWN_LIBRARY, UNKNOWN_LIBRARY_NAME, Counts, LibraryCounts

_COLUMNS = (
    "LIBRARY",
    "UNPAIRED_READS_EXAMINED",
    "READ_PAIRS_EXAMINED",
    "SECONDARY_OR_SUPPLEMENTARY_RDS",
    "UNMAPPED_READS",
    "UNPAIRED_READ_DUPLICATES",
    "READ_PAIR_DUPLICATES",
    "READ_PAIR_OPTICAL_DUPLICATES",
    "PERCENT_DUPLICATION",
    "ESTIMATED_LIBRARY_SIZE",
)


def format_metrics(sample: str, libraries: Sequence[str], counts: Counts) -> str:
    """The file's text. `libraries` names the library numbers; each gets a row, even with no reads."""
    rows = dict.fromkeys(libraries, LibraryCounts())
    for number, row in counts.libraries.items():
        name = UNKNOWN_LIBRARY_NAME if number == UNKNOWN_LIBRARY else libraries[number]
        rows[name] = LibraryCounts.sum([rows.get(name, LibraryCounts()), row])
    # MultiQC names the sample after INPUT, which it cuts at blanks and slashes.
    stem = re.sub(r"[\s/]", "_", sample)
    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        f"# mpiseq MarkDuplicates INPUT=[{stem}.bam]",
        "",
        "## METRICS CLASS\tpicard.sam.DuplicationMetrics",
        "\t".join(_COLUMNS),
        *(_format_row(name, rows[name]) for name in sorted(rows)),
        "",
    ]
    if len(rows) == 1:
        lines += _return_on_investment(*rows.values())
    return "\n".join(lines) + "\n"


def estimate_library_size(row: LibraryCounts) -> int | None:
    """The number of molecules X for which drawing N pairs gives C distinct ones: C/X = 1 - exp(-N/X)."""
    drawn, distinct = row.pairs - row.optical_duplicates, row.pairs - row.pair_duplicates
    if not 0 < distinct < drawn:
        return None

    def is_too_small(multiple: float) -> bool:
        size = multiple * distinct
        return distinct / size - 1 + math.exp(-drawn / size) > 0

    # Picard's bounds and number of halvings, on which the last digit depends.
    low, high = 1.0, 100.0
    while is_too_small(high):
        high *= 10
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if is_too_small(middle) else (low, middle)
    return int(distinct * (low + high) / 2)


def _format_row(library: str, row: LibraryCounts) -> str:
    values = (
        library,
        row.unpaired_reads,
        row.pairs,
        row.secondary_or_supplementary,
        row.unmapped_reads,
        row.unpaired_duplicates,
        row.pair_duplicates,
        row.optical_duplicates,
        _decimal(row.duplicate_fraction),
        estimate_library_size(row) or "",
    )
    return "\t".join(map(str, values))


def _return_on_investment(row: LibraryCounts) -> list[str]:
    """How many times the distinct pairs would come of 1 to 100 times the sequencing."""
    size = estimate_library_size(row)
    if size is None:
        return []
    lines = ["## HISTOGRAM\tjava.lang.Double", "BIN\tCoverageMult"]
    for multiple in range(1, 101):
        distinct = size * (1 - math.exp(-multiple * row.pairs / size))
        lines.append(f"{multiple:.1f}\t{_decimal(distinct / (row.pairs - row.pair_duplicates))}")
    return [*lines, ""]


def _decimal(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")

"""Duplicate marking as Picard MarkDuplicates 2.27.5 defines it, decided per template.

`signatures` reduces a chunk of records to what decides. `with_markers` adds what must be sent along,
`buckets` says where each signature goes, and a `Judge` there names the duplicates.
"""

from mpiseq.tools.duplicates.counts import UNKNOWN_LIBRARY, Counts, LibraryCounts
from mpiseq.tools.duplicates.judge import Judge
from mpiseq.tools.duplicates.metrics import format_metrics
from mpiseq.tools.duplicates.signing import (
    SIGNATURE,
    ReadGroupKey,
    Signatures,
    buckets,
    number_libraries,
    signatures,
    with_markers,
)

__all__ = [
    "SIGNATURE",
    "UNKNOWN_LIBRARY",
    "Counts",
    "Judge",
    "LibraryCounts",
    "ReadGroupKey",
    "Signatures",
    "buckets",
    "format_metrics",
    "number_libraries",
    "signatures",
    "with_markers",
]

"""What is kept of a finished sample's statistics: figures for run.json, and a few kB of series for the report."""

from itertools import pairwise
from typing import Any

import numpy as np

from mpiseq.arrays import I64
from mpiseq.tools.qc.coverage import shares_at_least
from mpiseq.tools.qc.layouts import main_bulk
from mpiseq.tools.qc.reads import Axis
from mpiseq.tools.qc.statistics import LONGEST_INDEL, WINDOWS, Statistics
from mpiseq.tools.qc.tally import Tally
from mpiseq.tools.qc.variants import BASES

_QUALITIES = 94
"""Above these is only BAM's mark for an unknown quality."""
_INSERT_BINS = 150
_DEPTH_BINS = 80
_LEAST_SHARE_PLOTTED = 0.005
_LONGEST_INDEL_PLOTTED = 20
_MOST_CONTIGS_NAMED = 125


def figures(statistics: Statistics) -> dict[str, Any]:
    reads, running = statistics.reads, np.cumsum(_pairs(statistics))
    before, after = statistics.qualities[:, :_QUALITIES]
    return {
        "error_rate": reads["mismatches"] / reads["bases_aligned"] if reads["bases_aligned"] else None,
        "median_insert_size": int(np.searchsorted(running, running[-1] / 2)) if running[-1] else None,
        "qualities": {"before": _describe(before), "after": _describe(after)} if before.any() else None,
    }


def plots(statistics: Statistics, axis: Axis) -> dict[str, Any]:
    inserts = main_bulk(_pairs(statistics))
    step = max(1, -(-len(inserts) // _INSERT_BINS))
    qualities = statistics.qualities[:, :_QUALITIES]
    changes = statistics.substitutions.sum(axis=0)
    changes = changes + changes[::-1, ::-1]  # The other strand
    lengths = np.arange(-LONGEST_INDEL, LONGEST_INDEL + 1).clip(
        -_LONGEST_INDEL_PLOTTED, _LONGEST_INDEL_PLOTTED
    )
    return {
        "depth": _along(axis, statistics.depth),
        "inserts": {"step": step, "pairs": _binned(np.arange(len(inserts)) // step, inserts)},
        "qualities": qualities[:, : 1 + np.flatnonzero(qualities.any(axis=0)).max(initial=-1)].tolist(),
        "substitutions": {
            f"{old}>{new}": int(changes[BASES.index(old), BASES.index(new)])
            for old in "CT"
            for new in BASES.replace(old, "")
        },
        "indels": _binned(lengths + _LONGEST_INDEL_PLOTTED, statistics.indels),
    }


def depth_plots(windows: Tally, histogram: Tally, axis: Axis) -> dict[str, Any]:
    """From the depth at each base, which only sorted records give."""
    shown = histogram.keys[shares_at_least(histogram, histogram.keys) >= _LEAST_SHARE_PLOTTED]
    step = 1 + int(shown[-1]) // _DEPTH_BINS
    shares = shares_at_least(histogram, np.arange(0, shown[-1] + step + 1, step))
    return {
        "depth": _along(axis, windows.table(WINDOWS)),
        "breadth": {"step": step, "shares": shares.round(3).tolist()},
    }


def _along(axis: Axis, bases: I64) -> dict[str, Any]:
    edges = pairwise(axis.contig_edges().tolist())
    return {
        "of_targets": axis.targets is not None,
        "length": axis.length,
        "width": axis.width,
        "values": [float(f"{depth:.4g}") for depth in axis.mean_depths(bases)],
        "contigs": [
            [contig.name, start, end]
            for contig, (start, end) in zip(axis.contigs, edges, strict=True)
            if (end - start) * _MOST_CONTIGS_NAMED >= axis.length
        ],
    }


def _pairs(statistics: Statistics) -> I64:
    """By insert size, of which 0 means that it is unknown."""
    return np.append(0, (statistics.inserts[1:] // 2).sum(axis=1))


def _binned(bins: I64, counts: I64) -> list[int]:
    return list(np.bincount(bins, counts).astype(np.int64).tolist())


def _describe(bases: I64) -> dict[str, float]:
    total = max(1, int(bases.sum()))
    return {"mean": int(bases @ np.arange(len(bases))) / total, "q30": int(bases[30:].sum()) / total}

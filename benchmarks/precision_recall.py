"""The precision-recall plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Final

from matplotlib.figure import Figure

from benchmarks.scoring import Accuracy

Curve = Mapping[float, Accuracy]
"""By the lowest QUAL that counts."""

_RECALL_SHOWN: Final = 0.15
"""How far below the worst caller's marked point a panel reaches. High thresholds take recall to 0."""


def plot(curves: Mapping[str, Mapping[str, Curve]], min_qual: float, path: Path) -> None:
    """A row of panels for each set, a column for each type of variant, and a line for each caller."""
    figure = Figure(figsize=(10, 0.6 + 2.8 * len(curves)), layout="constrained")
    rows = figure.subplots(len(curves), 2, squeeze=False)
    for row, (name, callers) in zip(rows, curves.items(), strict=True):
        for kind, (axes, title) in enumerate(zip(row, ("SNPs", "indels"), strict=True)):
            lowest = min(curve[min_qual][kind].recall for curve in callers.values()) - _RECALL_SHOWN
            for number, (caller, curve) in enumerate(callers.items()):
                # Without calls there is no precision.
                points = {qual: both[kind] for qual, both in curve.items() if both[kind].precision}
                shown = {qual: counts for qual, counts in points.items() if counts.recall >= lowest}
                axes.plot(
                    [counts.recall for counts in shown.values()],
                    [counts.precision for counts in shown.values()],
                    label=caller,
                    marker="osD^v"[number % 5],
                    fillstyle="none",
                    markevery=[qual == min_qual for qual in shown],
                )
            axes.set(title=f"{name}: {title}", xlabel="recall", ylabel="precision")
            axes.ticklabel_format(useOffset=False)
            axes.grid(alpha=0.3)
    figure.legend(
        *rows[0][0].get_legend_handles_labels(),
        title=f"Passing calls as the QUAL threshold varies; the mark is at {min_qual:g}",
        loc="outside upper center",
        ncols=5,
    )
    figure.savefig(path, dpi=110)

"""The geometry of the kinship plot. Its size does not grow with the number of pairs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mpiseq.report.charts import WIDE, Tick, round_values
from mpiseq.report.checks.identity import Identities
from mpiseq.report.checks.verdicts import FLAGS, VERDICTS
from mpiseq.tools.qc.kinship import UNKNOWN

_HEIGHT = 280
_LOWEST, _HIGHEST = -0.25, 0.55
_MARGIN = 12
_MOST_DOTS = 1500
_DEGREES = {0.5: "one person", 0.25: "first degree", 0: "unrelated"}


class Dot(NamedTuple):
    x: int
    y: int
    verdict: str
    text: str


class KinshipPlot(NamedTuple):
    height: int
    others: str
    """A path with a point for each place that has a pair which is not close."""
    dots: Sequence[Dot]
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    degrees: Sequence[Tick]


def lay_out(identities: Identities) -> KinshipPlot | None:
    """Without the pairs of which too little is known."""
    pairs = [
        p
        for p in identities.pairs
        if (p.relation != UNKNOWN or p.verdict in FLAGS) and not math.isnan(p.kinship)
    ]
    pairs = sorted(pairs, key=lambda pair: VERDICTS.index(pair.verdict))[-_MOST_DOTS:]
    if not pairs and not identities.others:
        return None
    marks = round_values(
        max(0.1, *(p.opposite for p in pairs), *(share for _, share in identities.others)), 8
    )

    def x(share: float) -> int:
        return _MARGIN + round((WIDE - _MARGIN) * share / marks[-1])

    def y(kinship: float) -> int:
        return round(_HEIGHT * (_HIGHEST - max(kinship, _LOWEST)) / (_HIGHEST - _LOWEST))

    points = sorted({(x(share), y(kinship)) for kinship, share in identities.others})
    return KinshipPlot(
        _HEIGHT,
        "".join(f"M{across} {down}h0" for across, down in points),
        [
            Dot(
                x(p.opposite),
                y(p.kinship),
                p.verdict,
                f"{p.one} and {p.other}: {p.relation}, kinship {p.kinship:.2f}",
            )
            for p in pairs
        ],
        [Tick(x(mark), f"{100 * mark:g}%") for mark in marks],
        [
            Tick(y(_LOWEST), "≤\N{MINUS SIGN}0.25"),
            *(Tick(y(kinship), f"{kinship:g}") for kinship in _DEGREES),
        ],
        [Tick(y(kinship), text) for kinship, text in _DEGREES.items()],
    )

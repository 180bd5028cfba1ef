"""A sample's sex chromosomes, from the depth on X and Y and the heterozygosity of X."""

from collections.abc import Iterator, Mapping
from typing import Any

from mpiseq.tools.inheritance import Chromosome
from mpiseq.tools.qc.coverage import depth_where_read
from mpiseq.tools.qc.tally import Tally

_LEAST_DEPTH = 2
_FEWEST_BASES = 2000
_FEWEST_SITES = 15


def sex_figures(histograms: Mapping[Chromosome, Tally], genotypes: Tally) -> dict[str, Any]:
    """The depths are relative to the autosomes'. `genotypes` counts sites by chromosome and ALT copies."""
    usual = depth_where_read(histograms[Chromosome.AUTOSOME])
    x, y = histograms[Chromosome.X], histograms[Chromosome.Y]
    has_x = usual >= _LEAST_DEPTH and x.counts[x.keys > 0].sum() >= _FEWEST_BASES
    has_y = usual >= _LEAST_DEPTH and y.counts.sum() >= _FEWEST_BASES
    sites = genotypes.table(len(Chromosome), 3)

    def heterozygous(kind: Chromosome) -> float | None:
        _, hets, homs = sites[kind].tolist()
        return hets / (hets + homs) if hets + homs >= _FEWEST_SITES else None

    return {
        "x_depth": depth_where_read(x) / usual if has_x else None,
        # Over all of Y, since even without one a few places draw reads.
        "y_depth": int(y.keys @ y.counts) / int(y.counts.sum()) / usual if has_y else None,
        "x_heterozygous": heterozygous(Chromosome.X),
        "autosomes_heterozygous": heterozygous(Chromosome.AUTOSOME),
    }


def signs_of_sex(found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each is XX or XY, with its reason. A missing Y is no sign, since a panel may not capture it."""
    x, y, hets = found["x_depth"], found["y_depth"], found["x_heterozygous"]
    if x is not None and not 0.68 < x < 0.82:
        yield "XY" if x < 0.75 else "XX", f"X has {x:.2f} of the autosomes' depth"
    is_outbred = (found["autosomes_heterozygous"] or 0) >= 0.25 or x is None
    if hets is not None and (hets >= 0.3 or (hets <= 0.1 and is_outbred)):
        yield "XY" if hets <= 0.1 else "XX", f"{hets:.0%} of X's SNPs are heterozygous"
    if y is not None and y >= 0.04:
        yield "XY", f"Y has {y:.2f} of the autosomes' depth"

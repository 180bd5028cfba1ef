"""A sample's sex chromosomes, from the depth on X and Y and the heterozygosity of X."""

from collections.abc import Mapping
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

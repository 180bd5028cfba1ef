"""The share of a sample's reads that are somebody else's, from the fractions at which its SNPs' alleles are read.

A site has a genotype in the sample and one in the contaminant, and the share sets the fraction for each such pair.
Allele frequencies say how likely the pairs are at each site. Without them, how common each pair is gets fitted too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mpiseq.arrays import F64, I64
from mpiseq.tools.qc import frequencies
from mpiseq.tools.qc.population import joint_genotypes
from mpiseq.tools.qc.snps import FEWEST_READS, Alleles
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.tally import Tally

COLUMNS = "columns"
"""The tally of the bases among which the sites were found, by depth."""

_FEWEST_SITES = 8
_DEEPEST = 128
_FIELD = 1 << 28
_SHARES = np.geomspace(0.0005, 0.5, 25)
_MODEL_ERROR = 0.1
_HETEROZYGOUS_SHARES = (0.475, 0.52)
"""Real heterozygotes spread more than a coin's tosses, and lean to the reference."""
_ODD_SITES = 0.003
_ARTEFACT_FRACTIONS = np.array([0.001, 0.005, 0.02, 0.06, 0.15])
_ARTEFACTS_PER_BASE = np.array([4e-5, 3e-5, 1.5e-5, 1e-5, 5e-6])
_LINKED_SITES = 5
_ROUNDS = 30

Fit = Callable[[F64], F64]
"""The log likelihood of each share."""


class _Cells(NamedTuple):
    """Sites that have the same counts."""

    classes: I64
    depths: I64
    alts: I64
    sites: I64

    @classmethod
    def of(cls, tally: Tally) -> "_Cells":
        """Deep sites are sampled down: no model of their errors holds, and they would all differ."""
        keys = np.repeat(
            tally.keys[is_deep := tally.keys // _FIELD % _FIELD > _DEEPEST], tally.counts[is_deep]
        )
        depths, alts = keys // _FIELD % _FIELD, keys % _FIELD
        drawn = np.random.RandomState(0).hypergeometric(alts, depths - alts, _DEEPEST) if len(keys) else alts
        sampled = Tally.of(_keys(keys // _FIELD**2, np.int64(_DEEPEST), drawn))
        keys, sites = Tally.sum([sampled, Tally(tally.keys[~is_deep], tally.counts[~is_deep])])
        return cls(keys // _FIELD**2, keys // _FIELD % _FIELD, keys % _FIELD, sites)

    def take(self, chosen: np.ndarray) -> "_Cells":
        return _Cells(*(column[chosen] for column in self))

    def chances(self, fractions: F64) -> F64:
        """Of each cell's ALT reads, along a new last axis."""
        logs = np.append(0, np.cumsum(np.log(np.arange(1, _DEEPEST + 1))))
        refs, fractions = self.depths - self.alts, fractions[..., None]
        ways = logs[self.depths] - logs[self.alts] - logs[refs]
        chances: F64 = np.exp(ways + self.alts * np.log(fractions) + refs * np.log1p(-fractions))
        return chances


def _keys(classes: Any, depths: Any, alts: I64) -> I64:
    keys: I64 = (classes * _FIELD + depths) * _FIELD + alts
    return keys


def count_sites(statistics: Statistics, alleles: Alleles) -> None:
    statistics.add("sites", Tally.of(_keys(0, alleles.ref + alleles.alt, alleles.alt)))
    real = alleles.take(3 * alleles.alt > alleles.ref)
    statistics.add(
        "third bases", Tally.of_table(np.array([real.other.sum(), real.ref.sum() + real.alt.sum()]))
    )


def count_panel(statistics: Statistics, alleles: Alleles, classes: I64) -> None:
    depths = alleles.ref + alleles.alt
    statistics.add("panel", Tally.of(_keys(classes, depths, alleles.alt)[depths > 0]))


def estimate(statistics: Statistics, ploidy: int) -> dict[str, Any] | None:
    """With a 95% interval. None if the sample has too few SNPs, or is a pool."""
    wrong, right = statistics.tally("third bases").table(2).tolist()
    error = (wrong + 1) / (2 * right + 5000)  # To one other base.
    own, panel = _Cells.of(statistics.tally("sites")), _Cells.of(statistics.tally("panel"))
    own = own.take(own.alts >= FEWEST_READS)
    variants, known = int(own.sites[4 * own.alts > own.depths].sum()), int(panel.sites.sum())
    has_panel = known >= min(max(_FEWEST_SITES, variants), 1000)
    if ploidy > 2 or not (has_panel or variants >= _FEWEST_SITES):
        return None
    fit = (
        _with_panel(panel, ploidy, error)
        if has_panel
        else _alone(own, statistics.tally(COLUMNS), ploidy, error)
    )
    return {**_posterior(fit), "sites": known if has_panel else variants, "with_frequencies": has_panel}


def _posterior(fit: Fit) -> dict[str, float]:
    """Every order of magnitude is as likely beforehand."""
    logs = fit(_SHARES)
    first, last = np.flatnonzero(logs > logs.max() - 8)[[0, -1]]
    shares = _SHARES
    if last - first < len(_SHARES) // 3:
        least, most = _SHARES.take([first - 1, last + 1], mode="clip")
        shares = np.geomspace(least, most, len(_SHARES))
        logs = fit(shares)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    mean, (low, high) = weights @ shares, shares[np.cumsum(weights).searchsorted([0.025, 0.975])]
    low, high = min(low, mean * (1 - _MODEL_ERROR)) * (low > _SHARES[1]), max(high, mean * (1 + _MODEL_ERROR))
    return {"fraction": round(float(mean), 5), "low": round(float(low), 5), "high": round(float(high), 5)}


def _fractions(shares: F64, ploidy: int, error: float) -> F64:
    """Of ALT reads: by the lean of heterozygotes, the share, and the pair of genotypes."""
    own = np.array([[0, lean, 1] if ploidy == 2 else [0, 1] for lean in _HETEROZYGOUS_SHARES])
    share = shares[:, None, None]
    mixed = (1 - share) * own[:, None, :, None] + share * np.linspace(0, 1, ploidy + 1)
    fractions: F64 = (error + (1 - 2 * error) * mixed).reshape(len(own), len(shares), -1)
    return fractions


def _with_panel(cells: _Cells, ploidy: int, error: float) -> Fit:
    p = frequencies.CLASSES[cells.classes]
    one = np.array([(1 - p) ** 2, 2 * p * (1 - p), p**2] if ploidy == 2 else [1 - p, p])
    pairs, odd = (one[:, None] * one).reshape(-1, len(p)), _ODD_SITES / (cells.depths + 1)

    def of_share(fractions: F64) -> float:
        return float(np.log((cells.chances(fractions).mean(axis=0) * pairs).sum(axis=0) + odd) @ cells.sites)

    return lambda shares: np.array(list(map(of_share, _fractions(shares, ploidy, error).swapaxes(0, 1))))


def _alone(cells: _Cells, columns: Tally, ploidy: int, error: float) -> Fit:
    """The sites are a mixture of the pairs of genotypes, of artefacts, and of odd ones at any fraction.

    EM finds how many there are of each kind. Each number is drawn towards what is expected, but may stray far from it.
    """
    depths = Tally.of(np.minimum(columns.keys, _DEEPEST), columns.counts)

    def found(fractions: F64) -> F64:
        """The chance that a site has enough ALT reads to be among the cells."""
        missed = (
            _Cells(depths.keys, depths.keys, np.full_like(depths.keys, n), depths.counts)
            for n in range(FEWEST_READS)
        )
        chances: F64 = (
            1 - sum(some.chances(fractions) for some in missed) @ depths.counts / depths.counts.sum()
        )
        return np.maximum(chances, 1e-12)

    priors, pairs = _contaminants(cells, ploidy)
    artefacts = _ARTEFACTS_PER_BASE * columns.counts.sum() / found(_ARTEFACT_FRACTIONS)
    others = np.append(artefacts, _ODD_SITES * cells.sites.sum())
    expected = np.hstack([pairs, np.tile(others, (len(pairs), 1))])
    firmness = 0.5 + np.hstack([pairs / _LINKED_SITES, np.zeros((len(pairs), len(others)))])
    of_others = np.vstack([cells.chances(_ARTEFACT_FRACTIONS), 1 / (cells.depths + 1)])

    def fit(shares: F64) -> F64:
        fractions = _fractions(shares, ploidy, error)[
            ..., 1:
        ]  # Without sites at which neither has an ALT allele.
        chances = np.hstack([cells.chances(fractions).mean(axis=0), np.tile(of_others, (len(shares), 1, 1))])
        seen = np.hstack(
            [found(fractions).mean(axis=0), np.tile([*found(_ARTEFACT_FRACTIONS), 1], (len(shares), 1))]
        )
        numbers = np.tile(expected, (len(shares), 1, 1))
        for _ in range(_ROUNDS):
            claimed = numbers * ((cells.sites / (numbers @ chances)) @ chances.swapaxes(1, 2))
            numbers = (claimed + firmness) / (seen[:, None] + 2 * firmness / (expected + numbers))
        straying = firmness * np.log(4 * numbers * expected / (numbers + expected) ** 2)
        logs = np.log(numbers @ chances) @ cells.sites + (straying - numbers * seen[:, None]).sum(axis=2)
        of_any: F64 = np.logaddexp.reduce(logs + np.log(priors), axis=1)
        return of_any

    return fit


def _contaminants(cells: _Cells, ploidy: int) -> tuple[F64, F64]:
    """The odds of several kinds, and the sites that each would give every pair of genotypes but the first.

    They are a stranger, a parent or child, and two from ever further populations, the last of which shares no variant.
    """
    copies = np.rint(ploidy * cells.alts / cells.depths).astype(np.int64)
    own = np.bincount(copies, cells.sites, ploidy + 1) + 1
    own[0] = 0
    stranger, child = (
        joint_genotypes(ploidy, np.clip(own[1] / own[-1], 1, 3), is_child)
        for is_child in (False, ploidy == 2)
    )
    unlike = np.eye(1, ploidy + 1)
    stranger, child = (table / table.sum(axis=1, keepdims=True) for table in (stranger, child))
    given_own = np.array([stranger, child, (stranger + unlike) / 2, 0 * stranger + unlike])
    pairs = own[:, None] * (given_own + 0.01)
    pairs[:, 0] = pairs[:, :, 0]  # The contaminant has as many variants that the sample lacks.
    return np.array([0.8, 0.1, 0.05, 0.05]), pairs.reshape(len(pairs), -1)[:, 1:]

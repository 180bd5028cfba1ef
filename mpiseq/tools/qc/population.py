"""How the genotypes of two people go together, in a population of constant size of which the reference is one more."""

from math import comb, exp, lgamma

import numpy as np

from mpiseq.arrays import F64


def joint_genotypes(ploidy: int, hets_per_hom: float = 2, is_child: bool = False) -> F64:
    """Sites by each person's copies of the ALT allele, up to a factor. Those at which neither has any are left at 0.

    The ALT frequency p has the density (1 - p)^(b - 1) / p, under which a person has 2b heterozygous sites for each
    homozygous one.
    """
    table = np.zeros((ploidy + 1, ploidy + 1))
    shared = int(is_child)
    for common in range(shared + 1):
        for one, other in np.ndindex(ploidy + 1 - shared, ploidy + 1 - shared):
            if alts := common + one + other:
                refs = 2 * ploidy - shared - alts + hets_per_hom / 2
                ways = comb(ploidy - shared, one) * comb(ploidy - shared, other)
                table[common + one, common + other] += ways * exp(
                    lgamma(alts) + lgamma(refs) - lgamma(alts + refs)
                )
    return table

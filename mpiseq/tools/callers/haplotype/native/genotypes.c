#include "genotypes.h"

Genotypes list_genotypes(Arena *arena, int ploidy, int allele_count) {
    int32_t count = 1;
    for (int others = 1; others < allele_count; others++) count = count * (ploidy + others) / others;
    Genotypes genotypes = {NEW(arena, Genotype, count), count, ploidy};
    int alleles[MAX_PLOIDY] = {0};
    for (Genotype *genotype = genotypes.each; genotype < genotypes.each + count; genotype++) {
        for (int i = 0; i < ploidy; i++) genotype->copies[alleles[i]]++;
        int raised = 0;
        for (; raised + 1 < ploidy && alleles[raised] == alleles[raised + 1]; raised++) alleles[raised] = 0;
        alleles[raised]++;
    }
    return genotypes;
}

Shares shares_of(const Genotypes *genotypes, const Genotype *genotype) {
    Shares shares;
    for (int allele = 0; allele <= MAX_ALLELES; allele++)
        shares.of[allele] = (double)genotype->copies[allele] / genotypes->ploidy;
    return shares;
}

Genotype *genotype_of_pair(const Locus *locus, const Genotypes *genotypes, int32_t first, int32_t second) {
    int low = MIN(locus->allele_of[first], locus->allele_of[second]),
        high = MAX(locus->allele_of[first], locus->allele_of[second]);
    return low == OTHER_ALLELE ? NULL : &genotypes->each[genotypes->ploidy == 1 ? low : high * (high + 1) / 2 + low];
}

void weigh_by_pairs(const Explanation *explanation, const Locus *locus, Genotypes *genotypes) {
    for (int32_t i = 0; i < genotypes->count; i++) genotypes->each[i].likelihood = genotypes->each[i].cost = IMPOSSIBLE;
    for (const Pair *pair = explanation->pairs; pair < explanation->pairs + explanation->pair_count; pair++) {
        Genotype *genotype = genotype_of_pair(locus, genotypes, pair->first, pair->second);
        if (!genotype) continue;
        EventSet first = explanation->haplotypes[pair->first].events,
                 second = explanation->haplotypes[pair->second].events;
        int32_t own_prior = prior_of_pair(explanation, first, second) -
                            prior_of_pair(explanation, first & ~locus->touching, second & ~locus->touching);
        genotype->likelihood = either(genotype->likelihood, pair->cost - own_prior);
        genotype->prior = prior_of_pair(explanation, first & locus->touching, second & locus->touching);
        genotype->cost = either(genotype->cost, pair->cost);
    }
}

void weigh_by_evidence(const Explanation *explanation, const Locus *locus, const Evidence *evidence, const bool *known,
                       Genotypes *genotypes) {
    for (Genotype *genotype = genotypes->each; genotype < genotypes->each + genotypes->count; genotype++) {
        EventSet events = 0;
        for (int allele = 1; allele < locus->allele_count; allele++) {
            if (!genotype->copies[allele]) continue;
            if (!known[allele]) events |= locus->alleles[allele];
            /* In a neutral population, k copies are a k-th as common as one. */
            genotype->prior += cost_of(1.0 / genotype->copies[allele]);
        }
        genotype->prior += prior_of(explanation->candidates, events);
        genotype->likelihood = cost_given(evidence, shares_of(genotypes, genotype));
        genotype->cost = genotype->likelihood + genotype->prior;
    }
}

bool has_only(const Genotype *genotype, const bool *is_allowed) {
    for (int allele = 0; allele < MAX_ALLELES; allele++)
        if (genotype->copies[allele] && !is_allowed[allele]) return false;
    return true;
}

Genotype *best_genotype(const Genotypes *genotypes, const bool *is_allowed) {
    Genotype *best = NULL;
    for (Genotype *genotype = genotypes->each; genotype < genotypes->each + genotypes->count; genotype++)
        if (has_only(genotype, is_allowed) && (!best || genotype->cost < best->cost)) best = genotype;
    return best;
}

/* Every genotype that a locus's alleles can make, and what each costs. */
#pragma once

#include "evidence.h"

typedef struct {
    uint8_t copies[MAX_ALLELES + 1];
    int32_t likelihood; /* the cost of the reads */
    int32_t prior;
    int32_t cost; /* both together */
} Genotype;

typedef struct {
    Genotype *each; /* in VCF's order, so the first has only the reference */
    int32_t count;
    int ploidy;
} Genotypes;

/* Without their costs. */
Genotypes list_genotypes(Arena *arena, int ploidy, int allele_count);

Shares shares_of(const Genotypes *genotypes, const Genotype *genotype);

/* Each is the sum over all pairs of haplotypes that have it, so reads of linked variants have a say. */
void weigh_by_pairs(const Explanation *explanation, const Locus *locus, Genotypes *genotypes);

/* By the locus's own fragments. The alleles that are `known` to be there have no prior. */
void weigh_by_evidence(const Explanation *explanation, const Locus *locus, const Evidence *evidence, const bool *known,
                       Genotypes *genotypes);

/* The genotype of two haplotypes, or NULL if one has an allele that the locus lacks. */
Genotype *genotype_of_pair(const Locus *locus, const Genotypes *genotypes, int32_t first, int32_t second);

/* The likeliest of those that have only allowed alleles. */
Genotype *best_genotype(const Genotypes *genotypes, const bool *is_allowed);

bool has_only(const Genotype *genotype, const bool *is_allowed);

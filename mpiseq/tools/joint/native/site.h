/* A line of the cohort's VCF, in the making. */
#pragma once

#include "alleles.h"

enum {
    /* A position that has more gets further lines. */
    MAX_ALLELES = 32,
    MAX_GENOTYPES = 1024,
    MAX_OVERLAPS = 4,
    MAX_QUALITY = 99,
    /* Costs above this count as this. */
    HIGHEST_COST = 999,
};

/* The first MAX_GENOTYPES of one ploidy. Those of fewer alleles come first. */
typedef struct {
    uint8_t alleles[MAX_GENOTYPES][MAX_PLOIDY];
    uint8_t alt_copies[MAX_GENOTYPES];
    double orders[MAX_GENOTYPES]; /* the ways to arrange its alleles */
    int32_t count; /* at the site, or 0 if no sample has this ploidy there */
    double priors[MAX_GENOTYPES];
} Genotypes;

/* A sample at a site. */
typedef struct {
    /* Its records there: lines, or else a block, or nothing. */
    const Entry *entries[MAX_OVERLAPS];
    int entry_count;
    const Block *block;
    int ploidy;

    /* What they say of the site's alleles. */
    bool is_called, is_doubted;
    int32_t *costs, depths[MAX_ALLELES], depth;
    int32_t doubted_cost; /* of having only the reference, if the variant may be an artefact */
    int32_t artefact_quality;
    uint32_t vouched; /* a bit for each allele that its own caller passed */
    int32_t prior;
    uint8_t own_alleles[MAX_PLOIDY]; /* in the order of their phase */
    bool is_phased;
    int32_t phase_set;

    int32_t genotype, quality;
    /* Of a child, if these can be told. */
    bool is_checked, is_mendelian_error;
    double de_novo;
} Call;

typedef struct {
    int64_t start, origin; /* the second is its contig's */
    /* The reference's is NULL, and so is the last if `has_deleted`: it is the `*` of a deletion that began earlier. */
    const Allele *alleles[MAX_ALLELES];
    int allele_count;
    bool has_deleted, is_suspect;
    Call *calls;
    int32_t sample_count;
    Genotypes *genotypes[MAX_PLOIDY + 1];
    int32_t copies[MAX_ALLELES], all_copies; /* as genotyped */
} Site;

static inline int spelt_alleles(const Site *site) { return site->allele_count - site->has_deleted; }

static inline const uint8_t *alleles_of(const Site *site, const Call *call) {
    return site->genotypes[call->ploidy]->alleles[call->genotype];
}

extern double cost_chances[HIGHEST_COST + 1];

static inline double chance_of(int32_t cost) { return cost_chances[MIN(cost, HIGHEST_COST)]; }

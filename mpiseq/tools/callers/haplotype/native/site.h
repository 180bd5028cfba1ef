/* What one VCF line says. */
#pragma once

#include "pile.h"

/* The reference, two called alleles, and any other. */
enum { MAX_ALLELES = 4, MAX_GENOTYPES = 10 };

typedef struct Site {
    struct Site *next;
    int32_t start;
    int32_t allele_count; /* with the reference, without "any other" */
    const uint8_t *alleles[MAX_ALLELES];
    int32_t allele_lengths[MAX_ALLELES];
    int32_t genotype[2];
    /* The costs of there being no variant, and of the genotype being wrong. */
    int32_t quality, genotype_quality;
    /* Costs in VCF's order of genotypes, with "any other" as the last allele. */
    int32_t likelihoods[MAX_GENOTYPES];

    /* These count fragments. */
    int32_t depth;
    int32_t allele_depths[MAX_ALLELES];
    int32_t strands[2][2]; /* reference and alternate; forward and reverse */
    int64_t squared_mapq;
    double fisher_strand, strand_odds_ratio;
    double mapq_rank_sum, position_rank_sum; /* NAN without both kinds of read */
} Site;

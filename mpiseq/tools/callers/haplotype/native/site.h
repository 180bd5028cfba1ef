/* What one VCF line says. */
#pragma once

#include "pile.h"

/* The reference and three others. */
enum { MAX_ALLELES = 4, MAX_PLOIDY = 16 };

/* Named for the reads that it affects. */
typedef enum {
    NO_ARTEFACT,
    ALL_READS,
    FORWARD_STRAND,
    REVERSE_STRAND,
    READ_ENDS,
    STRAY_READS,
    ARTEFACT_KINDS
} Artefact;

typedef struct {
    uint64_t molecule;
    int64_t leaning; /* the cost of its having the genotype's first allele, less that of the second */
} Leaning;

typedef struct Site {
    struct Site *next;
    int32_t start;
    int32_t allele_count; /* with the reference, without "any other" */
    const uint8_t *alleles[MAX_ALLELES];
    int32_t allele_lengths[MAX_ALLELES];
    int32_t genotype[MAX_PLOIDY];
    /* The costs of there being no variant, of the genotype being wrong, and of the variant being an artefact. */
    int32_t quality, genotype_quality, artefact_quality;
    Artefact artefact; /* if one is likelier than the variant */
    /* Costs in VCF's order of genotypes, with "any other" as the last allele. */
    int32_t *likelihoods, likelihood_count;
    double shares[MAX_ALLELES];
    /* Of a diploid heterozygote. */
    Leaning *leanings;
    int32_t leaning_count;

    /* These count fragments. */
    int32_t depth;
    int32_t allele_depths[MAX_ALLELES];
    int32_t strands[2][2]; /* reference and alternate; forward and reverse */
    int64_t squared_mapq;
    double fisher_strand, strand_odds_ratio;
    double mapq_rank_sum, position_rank_sum; /* NAN without both kinds of read */
} Site;

/* What each fragment says of a locus. */
#pragma once

#include "locus.h"

enum { UNINFORMATIVE = -1 };

typedef struct {
    const Read *read; /* the later, where both mates are there */
    int16_t costs[MAX_ALLELES + 1];
    int32_t from_end; /* of the read that has more to spare */
    bool has_both_mates, is_stray;
} Observation;

typedef struct {
    Observation *observations;
    int32_t count, allele_count;
    double excess_depth; /* the depth here as a multiple of that around */
    bool has_long_indel;
} Evidence;

/* The part of the molecules that each allele has. */
typedef struct {
    double of[MAX_ALLELES + 1];
} Shares;

Evidence gather_evidence(Arena *arena, const Explanation *explanation, const Locus *locus);

/* Keeps the listed alleles, and adds "any other". As in GATK, that fits a fragment as well as its runner-up. */
void list_alleles(Evidence *evidence, const bool *is_listed);

/* After `list_alleles`: the one that a fragment shows, or UNINFORMATIVE. */
int shown_allele(const Evidence *evidence, const Observation *observation);

static inline double chance_given(const Observation *observation, const Shares *shares) {
    double chance = 0;
    for (int allele = 0; allele <= MAX_ALLELES; allele++)
        chance += shares->of[allele] * chances[observation->costs[allele]];
    return chance;
}

int32_t cost_given(const Evidence *evidence, Shares shares);

/* The shares that fit best, among the alleles that have one at the start. */
Shares fit_shares(const Evidence *evidence, Shares start);

/* Gives one allele this share. The others, which must have some, keep their proportions. */
Shares with_share(Shares shares, int allele, double share);

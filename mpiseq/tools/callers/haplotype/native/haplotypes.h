/* The search for the haplotypes that best explain a window's reads. */
#pragma once

#include "candidates.h"
#include "pairhmm.h"

/* Pairs grow with the square of the haplotypes, so there are fewer for them. */
enum { MAX_HAPLOTYPES = 640, MAX_PAIRED_HAPLOTYPES = 160, MAX_CHOSEN = 24 };

typedef struct {
    int ploidy;
    double min_fraction; /* of the minor alleles to report, or 0 for none */
} Goal;

/* If so, there are too many combinations of haplotypes to weigh them all. */
static inline bool is_mixture(Goal goal) { return goal.ploidy > 2 || goal.min_fraction > 0; }

typedef struct {
    EventSet events;
    uint8_t *bases;
    int16_t *segment_costs;
    /* Relative to the fragment's best haplotype, and limited by the chance that it is from elsewhere. */
    int16_t *fragment_costs;
} Haplotype;

/* Two haplotypes, or at ploidy 1 the same one twice. */
typedef struct {
    int32_t first, second;
    int32_t cost; /* prior and likelihood */
} Pair;

typedef struct {
    const Window *window;
    const Candidates *candidates;
    Goal goal;
    Haplotype haplotypes[MAX_HAPLOTYPES]; /* The first is the reference. */
    int32_t count;
    int32_t chosen[MAX_CHOSEN], chosen_count; /* those that the sample seems to have */
    Pair *pairs; /* all of them, unless it is a mixture */
    int32_t pair_count;
} Explanation;

Explanation *explain_reads(Arena *arena, const Window *window, const Candidates *candidates, Goal goal,
                           bool uses_avx2);

int32_t prior_of_pair(const Explanation *explanation, EventSet first, EventSet second);

/* Writes at most `capacity` bases: the reference from `span`, with `events` applied. Returns how many. */
int32_t spell(const Explanation *explanation, EventSet events, Span span, uint8_t *bases, int32_t capacity);

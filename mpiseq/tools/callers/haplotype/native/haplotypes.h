/* The search for the haplotypes that best explain a window's reads. */
#pragma once

#include "candidates.h"
#include "pairhmm.h"

enum { MAX_HAPLOTYPES = 160 };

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
} Genotype;

typedef struct {
    const Window *window;
    const Candidates *candidates;
    int ploidy;
    Haplotype haplotypes[MAX_HAPLOTYPES]; /* The first is the reference. */
    int32_t count;
    Genotype *genotypes, best;
    int32_t genotype_count;
} Explanation;

Explanation *explain_reads(Arena *arena, const Window *window, const Candidates *candidates, int ploidy,
                           bool uses_avx2);

/* Writes at most `capacity` bases: the reference from `span`, with `events` applied. Returns how many. */
int32_t spell(const Explanation *explanation, EventSet events, Span span, uint8_t *bases, int32_t capacity);

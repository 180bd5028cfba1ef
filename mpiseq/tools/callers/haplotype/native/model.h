/* How often reads err and genomes vary.
 *
 * A cost is -100 log10 of a probability: tenths of a Phred unit. Costs are integers, so every machine gets the same.
 */
#pragma once

#include "pile.h"

#define PHRED(units) ((int)((units) * 10))

enum {
    MAX_PERIOD = 6,
    GAP_OPENING = PHRED(45),
    GAP_EXTENSION = PHRED(6),
    /* Of a read that could come from only one of two haplotypes. */
    HALF = PHRED(3),
    /* No single read is surer than this. */
    MAX_READ_EVIDENCE = PHRED(60),
    NEGLIGIBLE = PHRED(30),
    IMPOSSIBLE = INT32_MAX / 2,
};

/* What a gap costs at one base of a sequence. */
typedef struct {
    int16_t base;
    int16_t opening, extension;
    int16_t unit; /* the bases of the repeat that it is in, or all */
} Place;

extern int16_t mismatch_costs[256]; /* by base quality, relative to a match */
extern int16_t sum_gains[NEGLIGIBLE + 1];

/* Call once, before all else. */
void prepare_model(void);

/* Of a read gaining or losing one unit of a tandem repeat that is `length` bases long. */
int slip_cost(int period, int32_t length);

void describe_places(const uint8_t *sequence, int32_t length, Place *places);

/* The prior of a heterozygous SNP at `reference[0]`, whose neighbours must exist. */
int snp_prior(const uint8_t *reference, uint8_t base);
/* `period` is that of the indel's own bases, and `repeat_length` how far the reference repeats them. */
int indel_prior(int32_t length, bool is_slip, int32_t period, int32_t repeat_length);

/* Of the sum of two probabilities. */
static inline int32_t either(int32_t a, int32_t b) {
    int32_t lower = MIN(a, b), gap = MAX(a, b) - lower;
    return lower - sum_gains[MIN(gap, NEGLIGIBLE)];
}

/* Of their mean. */
static inline int32_t mixed(int32_t a, int32_t b) { return either(a, b) + HALF; }

static inline int evidence_limit(const Read *read) { return MIN(PHRED(read->mapq), MAX_READ_EVIDENCE); }

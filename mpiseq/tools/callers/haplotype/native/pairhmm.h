/* A banded pair hidden Markov model with match, insertion and deletion states, which scores 16 reads at once.
 *
 * A read's cost is that of its likeliest path. All of the read is used, and any part of the haplotype.
 */
#pragma once

#include <arena.h>
#include "model.h"

enum { LANES = 16, MAX_PATH_COST = PHRED(1600) };

/* One base of each of 16 reads. Before and after a read, its lane holds N. */
typedef struct {
    int16_t bases[LANES];
    int16_t mismatch[LANES];
} Row;

typedef struct {
    Row *rows;
    Span used; /* the rows that hold a base of some read */
} ReadBatch;

typedef struct {
    ReadBatch *batches;
    int32_t batch_count, row_count;
    /* Row `i` can meet places `i` to `i + 2 * reach` of a haplotype. */
    int32_t reach;
    const Rates *rates;
    int16_t *state;
    bool uses_avx2;
} PairHmm;

bool has_avx2(void);

PairHmm new_pair_hmm(Arena *arena, const Rates *rates, int32_t read_count, int32_t row_count, int32_t reach,
                     bool uses_avx2);

void place_read(PairHmm *hmm, int32_t index, int32_t row, int32_t length, const uint8_t *bases,
                const uint8_t *qualities);

static inline int32_t haplotype_length(const PairHmm *hmm) { return hmm->row_count + 2 * hmm->reach + 1; }

/* Writes a cost for every lane of every batch. */
void score_reads(const PairHmm *hmm, const Place *haplotype, int16_t *costs);

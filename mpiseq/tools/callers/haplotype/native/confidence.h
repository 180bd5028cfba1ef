/* How sure the reads make it that a base has no variant: the material of a gVCF's reference blocks. */
#pragma once

#include <arena.h>
#include "pile.h"

typedef struct {
    int32_t depth;
    int32_t costs[3]; /* of no copy, one copy and every copy being another allele */
} Confidence;

/* Fills one zeroed entry for each position of `span`, which lies within the pile. */
void measure_confidence(Arena *arena, const Pile *pile, Span span, int ploidy, Confidence *confidences);

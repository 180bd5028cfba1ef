/* How sure the reads make it that a base has no variant: the material of a gVCF's reference blocks. */
#pragma once

#include "arena.h"
#include "pile.h"

typedef struct {
    int32_t depth;
    int32_t costs[3]; /* of no copy, one copy and two copies of any other allele */
} Confidence;

/* Call once, after `prepare_model`. */
void prepare_confidence(void);

/* Fills one zeroed entry for each position of `span`, which lies within the pile. */
void measure_confidence(Arena *arena, const Pile *pile, Span span, Confidence *confidences);

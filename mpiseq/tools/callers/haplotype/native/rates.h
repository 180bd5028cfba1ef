/* Learns a library's rates of error from the places at which the sample has no variant. */
#pragma once

#include <arena.h>
#include "model.h"

typedef struct {
    int64_t trials, errors;
} Outcomes;

/* These add up over places. */
typedef struct {
    Outcomes mismatches;       /* of good bases */
    int64_t stated_mismatches; /* that their qualities foretell, in millionths */
    Outcomes gaps;             /* after a good base, outside repeats */
    Outcomes slips[GAP_KINDS][MAX_PERIOD + 1][LONGEST_REPEAT + 1]; /* by one unit, of the reads that cross a repeat */
} ErrorCounts;

/* Adds the bases in `span`, and the repeats that start there. */
void count_errors(Arena *arena, const Pile *pile, Span span, ErrorCounts *counts);

/* The fewer the counts, the nearer the rates are to those of a typical library. */
void fit_rates(const ErrorCounts *counts, double least_share, Rates *rates);

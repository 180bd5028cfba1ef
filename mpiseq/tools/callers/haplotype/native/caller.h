/* The caller's entry points. Each returns false if memory ran out. What it returns lives in `results`. */
#pragma once

#include <arena.h>
#include "clips.h"
#include "confidence.h"
#include "haplotypes.h"
#include "rates.h"
#include "site.h"

bool survey_pile(const Pile *pile, int64_t origin, Arena *results, Span **windows, int32_t *count);

bool call_windows(const Pile *pile, const Span *windows, int32_t count, Goal goal, bool uses_avx2, Arena *results,
                  Site **sites);

bool survey_confidence(const Pile *pile, Span span, int ploidy, Arena *results, Confidence *confidences);

bool survey_errors(const Pile *pile, Span span, Arena *results, ErrorCounts *counts);

/* The pair-HMM alone. Read `i` has the bases and qualities from `bounds[i]` to `bounds[i + 1]`, from row `rows[i]`. */
bool score_against(const uint8_t *haplotype, int32_t length, int32_t reach, bool uses_avx2, int32_t read_count,
                   const int32_t *rows, const int32_t *bounds, const uint8_t *bases, const uint8_t *qualities,
                   Arena *results, int16_t **costs);

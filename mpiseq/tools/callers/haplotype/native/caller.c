#include "caller.h"

#include "genotyping.h"
#include "survey.h"

#define RETURN_FALSE_WHEN_EXHAUSTED(arena) \
    jmp_buf exhausted;                     \
    (arena)->exhausted = &exhausted;       \
    if (setjmp(exhausted)) return false

bool survey_pile(const Pile *pile, int64_t origin, Arena *results, Span **windows, int32_t *count) {
    RETURN_FALSE_WHEN_EXHAUSTED(results);
    *windows = find_windows(results, pile, origin, count);
    return true;
}

static bool call_each(const Pile *pile, const Span *windows, int32_t count, Goal goal, bool uses_avx2, Arena *scratch,
                      Arena *results, Site **sites) {
    RETURN_FALSE_WHEN_EXHAUSTED(results);
    scratch->exhausted = results->exhausted;
    Site **last = sites;
    for (int32_t i = 0; i < count; i++) {
        Window window = open_window(scratch, pile, windows[i]);
        const Candidates *candidates = find_candidates(scratch, &window);
        if (candidates->count)
            last = add_sites(scratch, explain_reads(scratch, &window, candidates, goal, uses_avx2), results, last);
        arena_free(scratch);
    }
    return true;
}

bool call_windows(const Pile *pile, const Span *windows, int32_t count, Goal goal, bool uses_avx2, Arena *results,
                  Site **sites) {
    Arena scratch = {0};
    bool is_done = call_each(pile, windows, count, goal, uses_avx2, &scratch, results, sites);
    arena_free(&scratch);
    return is_done;
}

bool survey_confidence(const Pile *pile, Span span, int ploidy, Arena *results, Confidence *confidences) {
    RETURN_FALSE_WHEN_EXHAUSTED(results);
    measure_confidence(results, pile, span, ploidy, confidences);
    return true;
}

bool survey_errors(const Pile *pile, Span span, Arena *results, ErrorCounts *counts) {
    RETURN_FALSE_WHEN_EXHAUSTED(results);
    count_errors(results, pile, span, counts);
    return true;
}

bool score_against(const uint8_t *haplotype, int32_t length, int32_t reach, bool uses_avx2, int32_t read_count,
                   const int32_t *rows, const int32_t *bounds, const uint8_t *bases, const uint8_t *qualities,
                   Arena *results, int16_t **costs) {
    RETURN_FALSE_WHEN_EXHAUSTED(results);
    Rates rates;
    fit_rates(&(ErrorCounts){0}, 0.5, &rates);
    PairHmm hmm = new_pair_hmm(results, &rates, read_count, length - 2 * reach - 1, reach, uses_avx2);
    for (int32_t i = 0; i < read_count; i++)
        place_read(&hmm, i, rows[i], bounds[i + 1] - bounds[i], bases + bounds[i], qualities + bounds[i]);
    Place *places = NEW(results, Place, length);
    describe_places(&rates, haplotype, length, places);
    *costs = NEW(results, int16_t, LANES * hmm.batch_count);
    score_reads(&hmm, places, *costs);
    return true;
}

/* The recurrence. pairhmm.c includes it once for each instruction set, with KERNEL, Lanes and the operations. */

static void KERNEL(const PairHmm *hmm, const ReadBatch *batch, const Place *haplotype, int16_t *costs) {
    const int32_t width = 2 * hmm->reach + 1;
    const Lanes ceiling = ALL(MAX_PATH_COST);
    /* By diagonal, for the row before: the best of the three states, and the insertion state. */
    int16_t *best = hmm->state, *inserting = best + LANES * (width + 1);
    for (int32_t d = 0; d <= width; d++) {
        STORE(best + LANES * d, d < width ? ALL(0) : ceiling);
        STORE(inserting + LANES * d, ceiling);
    }
    for (int32_t row = batch->used.start; row < batch->used.end; row++) {
        const Lanes bases = LOAD(batch->rows[row].bases), mismatch = LOAD(batch->rows[row].mismatch);
        Lanes diagonal = LOAD(best), left = ceiling, deleting = ceiling;
        for (int32_t d = 0; d < width; d++) {
            /* A base is inserted before the next place, so that a repeat's first place prices its slips. */
            const Place *place = &haplotype[row + d], *next = place + 1;
            Lanes above = LOAD(best + LANES * (d + 1));
            Lanes insertion = LOWER(ADD(above, ALL(next->openings[GAIN])),
                                    ADD(LOAD(inserting + LANES * (d + 1)), ALL(next->extension)));
            insertion = LOWER(ADD(insertion, UNLESS_SHARED(bases, ALL(next->unit), mismatch)), ceiling);
            deleting = LOWER(ADD(left, ALL(place->openings[LOSS])), ADD(deleting, ALL(place->extension)));
            left = LOWER(ADD(diagonal, UNLESS_SHARED(bases, ALL(place->base), mismatch)), insertion);
            STORE(inserting + LANES * d, insertion);
            STORE(best + LANES * d, LOWER(left, deleting));
            diagonal = above;
        }
    }
    Lanes lowest = ceiling;
    for (int32_t d = 0; d < width; d++) lowest = LOWER(lowest, LOAD(best + LANES * d));
    STORE(costs, lowest);
}

#undef KERNEL
#undef Lanes
#undef ALL
#undef LOAD
#undef STORE
#undef ADD
#undef LOWER
#undef UNLESS_SHARED

#include "ranking.h"

#include "cover.h"
#include "suffixes.h"

enum { LOOK_AHEAD = 16 };

static inline uint32_t rank_of(uint64_t sample) { return sample >> 32; }
static inline uint32_t number_of(uint64_t sample) { return (uint32_t)sample; }
static inline uint64_t with_rank(uint32_t number, uint32_t rank) { return (uint64_t)rank << 32 | number; }

void rank_sorted(Entry *entries, int64_t count, uint32_t first_rank) {
    uint32_t rank = first_rank;
    for (int64_t i = 0; i < count; i++) {
        if (!(entries[i] & TIED_WITH_PREVIOUS)) rank = first_rank + i;
        entries[i] = with_rank(sample_at(position_of(entries[i])), rank);
    }
}

int64_t publish_ranks(uint64_t *samples, int64_t count, uint32_t *ranks) {
    int64_t kept = 0;
    bool ties_previous = false;
    for (int64_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count) __builtin_prefetch(ranks + number_of(samples[i + LOOK_AHEAD]), 1);
        uint64_t sample = samples[i];
        bool ties_next = i + 1 < count && rank_of(samples[i + 1]) == rank_of(sample);
        ranks[number_of(sample)] = rank_of(sample);
        samples[kept] = sample;
        kept += ties_previous | ties_next;
        ties_previous = ties_next;
    }
    return kept;
}

void double_ranks(uint64_t *samples, int64_t count, const uint32_t *ranks, int64_t periods) {
    const uint32_t *following = ranks + periods * MARKS;
    for (int64_t start = 0, stop; start < count; start = stop) {
        uint32_t first_rank = rank_of(samples[start]);
        bool in_order = true;
        for (stop = start; stop < count && rank_of(samples[stop]) == first_rank; stop++) {
            if (stop + LOOK_AHEAD < count) __builtin_prefetch(following + number_of(samples[stop + LOOK_AHEAD]));
            samples[stop] = with_rank(number_of(samples[stop]), following[number_of(samples[stop])]);
            in_order &= stop == start || rank_of(samples[stop - 1]) <= rank_of(samples[stop]);
        }
        if (!in_order) sort_by_value(samples + start, stop - start);
        uint32_t rank = first_rank, key = rank_of(samples[start]);
        for (int64_t i = start; i < stop; i++) {
            if (rank_of(samples[i]) != key) rank = first_rank + (i - start);
            key = rank_of(samples[i]);
            samples[i] = with_rank(number_of(samples[i]), rank);
        }
    }
}

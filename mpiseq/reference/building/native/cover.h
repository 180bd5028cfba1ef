/* A difference cover: MARKS of every PERIOD positions are sampled, so placed that any two positions, moved on
 * together by less than PERIOD, both land on samples. Once the sampled suffixes are ranked, two suffixes that share
 * PERIOD bases are ordered by one look-up each, however long their repeat is (Burkhardt and Kärkkäinen, 2003). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PERIOD = 1024, MARKS = 40 };

typedef struct {
    uint16_t marks[MARKS];
    uint8_t mark_number[PERIOD];
    uint16_t mark_with_another_at[PERIOD]; /* By the distance to that other. */
} Cover;

extern Cover cover;

void make_cover(void);

static inline int64_t sample_at(uint64_t position) {
    return position / PERIOD * MARKS + cover.mark_number[position % PERIOD];
}

static inline int64_t sample_position(int64_t sample) { return sample / MARKS * PERIOD + cover.marks[sample % MARKS]; }

/* For two suffixes that share PERIOD bases. */
static inline bool ranks_before(const uint32_t *ranks, uint64_t first, uint64_t second) {
    uint64_t shift = (cover.mark_with_another_at[(second - first) % PERIOD] - first) % PERIOD;
    return ranks[sample_at(first + shift)] < ranks[sample_at(second + shift)];
}

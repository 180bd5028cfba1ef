/* A suffix while it is sorted. From the top: a key, its position, and the base before it.
 *
 * Its first BUCKET_BASES bases are those of its bucket. The key starts as the KEY_BASES bases after them. */
#pragma once

#include <stdint.h>

typedef uint64_t Entry;

enum {
    BUCKET_BASES = 7,
    BUCKETS = 1 << 2 * BUCKET_BASES,
    POSITION_BITS = 36,
    KEY_SHIFT = POSITION_BITS + 2,
    KEY_BASES = (64 - KEY_SHIFT) / 2,
};

static inline uint64_t key_of(Entry entry) { return entry >> KEY_SHIFT; }
static inline int64_t position_of(Entry entry) { return entry >> 2 & ((1ULL << POSITION_BITS) - 1); }
static inline int base_before(Entry entry) { return entry & 3; }

static inline Entry with_key(Entry entry, uint64_t key) {
    return key << KEY_SHIFT | (entry & ((1ULL << KEY_SHIFT) - 1));
}

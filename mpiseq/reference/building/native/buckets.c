#include "buckets.h"

#include "cover.h"

enum { SIEVE_BASES = 5, SIEVE_SPAN = 64 };

static inline uint32_t bucket_of(uint64_t word) { return word >> (64 - 2 * BUCKET_BASES); }

static inline void put(Entry *place, uint64_t word, int64_t position, int before) {
    __builtin_prefetch(place + 8, 1); /* There are too many buckets for the processor to foresee this. */
    *place = with_key(position << 2 | before, word << 2 * BUCKET_BASES >> KEY_SHIFT);
}

void count_suffixes(Text text, int64_t start, int64_t stop, int64_t *counts) {
    for (; start + 16 <= stop; start += 16) {
        uint64_t word = word_at(text.bytes, start);
        for (int base = 0; base < 16; base++) counts[bucket_of(word << 2 * base)]++;
    }
    for (; start < stop; start++) counts[bucket_of(word_at(text.bytes, start))]++;
}

void count_samples(Text text, int64_t start, int64_t stop, int64_t *counts) {
    for (int64_t sample = sample_at(start), position; (position = sample_position(sample)) < stop; sample++)
        counts[bucket_of(word_at(text.bytes, position))]++;
}

void deal_samples(Text text, int64_t start, int64_t stop, int64_t *places, Entry *entries) {
    for (int64_t sample = sample_at(start), position; (position = sample_position(sample)) < stop; sample++) {
        uint64_t word = word_at(text.bytes, position);
        put(entries + places[bucket_of(word)]++, word, position, 0);
    }
}

/* For any two bytes of text, which of the first one's four suffixes may belong to these buckets. */
static void make_sieve(uint8_t *sieve, uint32_t first, uint32_t buckets) {
    int coarser = 2 * (BUCKET_BASES - SIEVE_BASES);
    uint32_t lowest = first >> coarser, highest = (first + buckets - 1) >> coarser;
    for (uint32_t bases = 0; bases < 1 << 16; bases++) {
        uint8_t passed = 0;
        for (int base = 0; base < 4; base++) {
            uint32_t prefix = (uint16_t)(bases << 2 * base) >> (16 - 2 * SIEVE_BASES);
            passed |= (lowest <= prefix && prefix <= highest) << base;
        }
        sieve[__builtin_bswap16(bases)] = passed;
    }
}

static inline uint64_t sift(const uint8_t *sieve, const uint8_t *bytes) {
    uint64_t passed = 0;
    for (int byte = 0; byte < SIEVE_SPAN / 4; byte++) {
        uint16_t pair;
        memcpy(&pair, bytes + byte, sizeof pair);
        passed |= (uint64_t)sieve[pair] << 4 * byte;
    }
    return passed;
}

void deal_suffixes(Text text, int64_t start, int64_t stop, uint32_t first, uint32_t buckets, int64_t *places,
                   Entry *entries) {
    uint8_t sieve[1 << 16];
    make_sieve(sieve, first, buckets);
    for (; start < stop; start += SIEVE_SPAN) {
        uint64_t passed = sift(sieve, text.bytes + start / 4);
        if (stop - start < SIEVE_SPAN) passed &= (1ULL << (stop - start)) - 1;
        for (; passed; passed &= passed - 1) {
            int64_t position = start + __builtin_ctzll(passed);
            uint64_t from_before = position ? word_at(text.bytes, position - 1) : word_at(text.bytes, 0) >> 2;
            uint64_t word = from_before << 2;
            uint32_t bucket = bucket_of(word) - first;
            if (bucket < buckets) put(entries + places[bucket]++, word, position, from_before >> 62);
        }
    }
}

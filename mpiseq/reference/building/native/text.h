/* The text whose suffixes are sorted: two bits a base, first base on top, and followed by TEXT_PADDING bytes of A.
 *
 * Reading a suffix on into the padding keeps the true order, as long as the later of two equal suffixes goes first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { TEXT_PADDING = 512, WORD_BASES = 28 };

typedef struct {
    const uint8_t *bytes;
    int64_t length;
} Text;

/* At least WORD_BASES bases from `position`, at the top of the word. */
static inline uint64_t word_at(const uint8_t *text, int64_t position) {
    uint64_t word;
    memcpy(&word, text + (position >> 2), sizeof word);
    return __builtin_bswap64(word) << 2 * (position & 3);
}

static inline uint64_t bases_at(const uint8_t *text, int64_t position, int count) {
    return word_at(text, position) >> (64 - 2 * count);
}

/* Up to WORD_BASES. */
static inline int shared_in_word(const uint8_t *text, int64_t first, int64_t second) {
    return __builtin_clzll((word_at(text, first) ^ word_at(text, second)) | 1ULL << (63 - 2 * WORD_BASES)) / 2;
}

typedef uint64_t Wide __attribute__((vector_size(16), aligned(1), may_alias));

/* How many bases two suffixes start with alike, or at least `reach` if they share that many. */
static inline int shared_bases(const uint8_t *text, int64_t first, int64_t second, int reach) {
    int shared = shared_in_word(text, first, second);
    if (shared < WORD_BASES) return shared;
    /* 64 bases at a time: the first suffix from a whole byte, and the second shifted to match. */
    shared -= first & 3;
    int shift = 2 * ((second + shared) & 3);
    uint64_t upper = 0x0101010101010101ULL * (uint8_t)(0xFF << shift);
    const uint8_t *own = text + ((first + shared) >> 2), *other = text + ((second + shared) >> 2);
    for (; shared < reach; shared += 4 * sizeof(Wide), own += sizeof(Wide), other += sizeof(Wide)) {
        Wide shifted = (*(const Wide *)other << shift & upper) | (*(const Wide *)(other + 1) >> (8 - shift) & ~upper);
        Wide differing = shifted ^ *(const Wide *)own;
        if (differing[0]) return shared + __builtin_clzll(__builtin_bswap64(differing[0])) / 2;
        if (differing[1]) return shared + 32 + __builtin_clzll(__builtin_bswap64(differing[1])) / 2;
    }
    return shared;
}

/* `text` starts with `length` bases, and is zero after them. */
void append_reverse_complement(uint8_t *text, int64_t length);

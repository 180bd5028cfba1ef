/* Reading deflate's bits, lowest first. Past the input's end they are zeros, so callers ask `is_overrun` late. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *bytes;
    int64_t size;
} Input;

typedef struct {
    Input input;
    int64_t next_byte;
    uint64_t held;
    unsigned count;
} Bits;

static inline uint64_t word_at(Input input, int64_t byte) {
    uint64_t word = 0;
    if (__builtin_expect(byte + 8 <= input.size, 1)) {
        memcpy(&word, input.bytes + byte, 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        word = __builtin_bswap64(word);
#endif
    } else {
        for (int64_t i = byte; i < input.size; i++) word |= (uint64_t)input.bytes[i] << 8 * (i - byte);
    }
    return word;
}

/* At least 57 bits. */
static inline uint64_t peek_at(Input input, int64_t bit) { return word_at(input, bit >> 3) >> (bit & 7); }

static inline uint64_t lowest(uint64_t bits, unsigned count) { return bits & ((1ULL << count) - 1); }

/* At least 56 bits are then held. */
static inline void refill(Bits *bits) {
    bits->held |= word_at(bits->input, bits->next_byte) << bits->count;
    bits->next_byte += (63 - bits->count) >> 3;
    bits->count |= 56;
}

static inline unsigned take(Bits *bits, unsigned count) {
    unsigned value = lowest(bits->held, count);
    bits->held >>= count;
    bits->count -= count;
    return value;
}

static inline Bits bits_from(Input input, int64_t bit) {
    Bits bits = {input, bit >> 3, 0, 0};
    refill(&bits);
    take(&bits, bit & 7);
    return bits;
}

static inline int64_t position(const Bits *bits) { return 8 * bits->next_byte - bits->count; }

static inline bool is_overrun(const Bits *bits) { return position(bits) > 8 * bits->input.size; }

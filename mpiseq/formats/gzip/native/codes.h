/* The Huffman codes of a deflate block (RFC 1951, sections 3.2.5 to 3.2.7). */
#pragma once

#include "bits.h"

enum { QUICK_BITS = 10, LONGEST_CODE = 15, MOST_SYMBOLS = 288 };

/* A NUMBER is a match's length or distance. */
typedef enum { UNKNOWN, LITERAL, NUMBER, END_OF_BLOCK } Meaning;

typedef struct {
    uint8_t all_bits; /* Those of the code, and the extra ones, which are added to the value. */
    uint8_t code_bits : 4, meaning : 4;
    uint16_t value;
} Entry;

typedef struct {
    Entry quick[1 << QUICK_BITS]; /* By the next bits. UNKNOWN if they begin a longer code. */
    Entry in_order[MOST_SYMBOLS];
    uint16_t counts[LONGEST_CODE + 1]; /* By length. */
} Code;

typedef struct {
    Code literals, distances;
} Codes;

extern Codes fixed_codes;

/* Once, before all else. */
void prepare_codes(void);

/* From the header of a dynamic block, after its first three bits. False unless zlib would accept it. */
bool read_codes(Bits *bits, Codes *codes);

/* A quick test that few other bits pass. `bit` is as for `read_codes`. */
bool may_be_codes(Input input, int64_t bit);

Entry look_up_slowly(const Code *code, uint64_t bits);

static inline Entry look_up(const Code *code, uint64_t bits) {
    Entry entry = code->quick[lowest(bits, QUICK_BITS)];
    return __builtin_expect(entry.meaning != UNKNOWN, 1) ? entry : look_up_slowly(code, bits);
}

static inline unsigned take_value(Bits *bits, Entry entry) {
    return entry.value + (take(bits, entry.all_bits) >> entry.code_bits);
}

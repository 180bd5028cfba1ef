#include "text.h"

static void mirror_base(uint8_t *text, int64_t length, int64_t position) {
    text[position >> 2] |= (3 - bases_at(text, 2 * length - 1 - position, 1)) << (6 - 2 * (position & 3));
}

void append_reverse_complement(uint8_t *text, int64_t length) {
    int64_t position = length, end = 2 * length;
    for (; position < end && position % 4; position++) mirror_base(text, length, position);
    for (; position + WORD_BASES <= end; position += WORD_BASES) {
        /* Stored lowest byte first, so only the bases within each byte are left to reverse. */
        uint64_t word = ~bases_at(text, end - position - WORD_BASES, WORD_BASES);
        word = (word >> 4 & 0x0F0F0F0F0F0F0F0F) | (word & 0x0F0F0F0F0F0F0F0F) << 4;
        word = (word >> 2 & 0x3333333333333333) | (word & 0x3333333333333333) << 2;
        memcpy(text + position / 4, &word, WORD_BASES / 4);
    }
    for (; position < end; position++) mirror_base(text, length, position);
}

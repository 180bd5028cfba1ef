#include "blocks.h"

/* Seven bits to a byte, the lowest first. The eighth says that more follow. */
static inline uint8_t *put(uint8_t *packed, uint64_t number) {
    for (; number > 0x7F; number >>= 7) *packed++ = number | 0x80;
    *packed++ = number;
    return packed;
}

static inline uint64_t take(const uint8_t **packed) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*packed)++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte <= 0x7F) return number;
    }
}

uint8_t *pack_blocks(const Block *block, const Block *end, uint8_t *packed) {
    for (int64_t last = 0; block < end; last = block++->start) {
        packed = put(put(packed, block->start - last), block->length);
        packed = put(put(packed, block->depth), block->one_copy);
        *packed++ = block->all_copies, *packed++ = block->all_copies >> 8;
        *packed++ = block->ploidy << 1 | block->is_called;
    }
    return packed;
}

Block *unpack_blocks_at(const uint8_t *packed, const uint8_t *end, const int64_t *place, const int64_t *places_end,
                        Block *found) {
    for (Block block = {0}; packed < end && place < places_end; packed += 3) {
        block.start += take(&packed);
        block.length = take(&packed);
        block.depth = take(&packed);
        block.one_copy = take(&packed);
        while (place < places_end && *place < block.start) place++;
        if (place == places_end || *place >= block.start + block.length) continue;
        while (place < places_end && *place < block.start + block.length) place++;
        block.all_copies = packed[0] | packed[1] << 8, block.ploidy = packed[2] >> 1, block.is_called = packed[2] & 1;
        *found++ = block;
    }
    return found;
}

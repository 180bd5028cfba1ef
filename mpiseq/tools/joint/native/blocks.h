/* Blocks in a few bytes each. A gVCF has a hundred for each variant, and few of them are ever needed. */
#pragma once

#include "records.h"

enum { MAX_PACKED_BLOCK = 32 };

/* Returns the end of what it wrote. */
uint8_t *pack_blocks(const Block *block, const Block *end, uint8_t *packed);

/* The first block over each of these sorted places, but none twice. Returns the end of what it wrote. */
Block *unpack_blocks_at(const uint8_t *packed, const uint8_t *end, const int64_t *place, const int64_t *places_end,
                        Block *found);

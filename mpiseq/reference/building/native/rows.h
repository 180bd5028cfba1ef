#pragma once

#include "entry.h"

/* Turns sorted suffixes into rows of bwa-mem2's index: the masks of its blocks, and every eighth position.
 * Returns the row of the whole text, which has no base before it, or -1 if that is not among them. */
int64_t encode_rows(const Entry *entries, int64_t count, uint64_t *blocks, uint8_t *high, uint32_t *low);

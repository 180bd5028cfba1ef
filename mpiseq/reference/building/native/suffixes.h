/* Puts the suffixes of one bucket in order. */
#pragma once

#include "sorting.h"
#include "text.h"

/* Without `ranks`, suffixes that share PERIOD bases stay in any order, and all but the first of them are marked
 * with this, in place of the base before. */
enum { TIED_WITH_PREVIOUS = 1 };

/* Sorts rows [start, stop), of which row 0 starts a block. With `ranks`, suffixes are left out of order where that
 * does not show in the index. */
void sort_bucket(Text text, const uint32_t *ranks, Entry *rows, int64_t start, int64_t stop, Scratch scratch);

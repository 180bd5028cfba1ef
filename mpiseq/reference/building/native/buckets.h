/* Deals the suffixes that start in [start, stop) into buckets, by their first bases. */
#pragma once

#include "entry.h"
#include "text.h"

/* Both ends of a stretch are multiples of PERIOD, unless it ends the text. */
void count_suffixes(Text text, int64_t start, int64_t stop, int64_t *counts);
void count_samples(Text text, int64_t start, int64_t stop, int64_t *counts);

/* `places` has the index in `entries` of each bucket's next suffix, and is advanced. Only the buckets
 * [first, first + buckets) are dealt, and `places` starts with the first of them. */
void deal_suffixes(Text text, int64_t start, int64_t stop, uint32_t first, uint32_t buckets, int64_t *places,
                   Entry *entries);

/* Into all buckets, without the base before. */
void deal_samples(Text text, int64_t start, int64_t stop, int64_t *places, Entry *entries);

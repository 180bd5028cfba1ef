/* Ranks the sampled suffixes by prefix doubling. A sample is held as its rank above its number, 32 bits each.
 * Samples that are not yet told apart have the rank of the first of them. */
#pragma once

#include "entry.h"

/* From entries that `sort_bucket` left, of which the first has `first_rank`. */
void rank_sorted(Entry *entries, int64_t count, uint32_t first_rank);

/* Writes the ranks, moves the samples that are still tied to the front, and returns how many those are. */
int64_t publish_ranks(uint64_t *samples, int64_t count, uint32_t *ranks);

/* Tells apart tied samples, which share this many periods, by the ranks of what follows those. */
void double_ranks(uint64_t *samples, int64_t count, const uint32_t *ranks, int64_t periods);

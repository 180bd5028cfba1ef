/* Sorts of distinct 64-bit entries. None branches on a comparison, which DNA would make unpredictable. */
#pragma once

#include "entry.h"

typedef struct {
    Entry *entries;
    int64_t size;
} Scratch;

void sort_by_value(Entry *entries, int64_t count);

/* Entries with equal keys end up in any order. More scratch makes it faster, up to `count`. */
void sort_by_key(Entry *entries, int64_t count, Scratch scratch);

/* For suffixes that share PERIOD bases. */
void sort_by_ranks(Entry *entries, int64_t count, const uint32_t *ranks);

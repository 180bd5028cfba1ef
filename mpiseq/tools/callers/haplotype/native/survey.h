/* The one pass over all reads, which finds the windows that may hold a variant. */
#pragma once

#include <arena.h>
#include "pile.h"

/* Sorted and disjoint. They follow from the reads nearby and from `origin`, the stretch's place on its contig. */
Span *find_windows(Arena *arena, const Pile *pile, int64_t origin, int32_t *count);

/* A window's reads, cut to its bounds. */
#pragma once

#include <arena.h>
#include "pile.h"

typedef struct {
    const Read *read;
    int32_t offset, length; /* in the read; clipped bases are included */
    int32_t row;            /* where it begins, from the start of the bounds */
    int32_t fragment;       /* shared by mates */
    uint8_t *bases;
} Segment;

typedef struct {
    const Pile *pile;
    Span core;   /* Its variants start here. */
    Span bounds; /* the core with its flanks */
    Segment *segments;
    int32_t segment_count, fragment_count;
} Window;

Window open_window(Arena *arena, const Pile *pile, Span core);

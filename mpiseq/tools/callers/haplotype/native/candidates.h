/* The events that a window's haplotypes are built from. */
#pragma once

#include "event.h"
#include "window.h"

enum { MAX_EVENTS = 64, MAX_SEEDS = 24 };

/* Bit `i` stands for event `i`. */
typedef uint64_t EventSet;

#define ONLY(event) ((EventSet)1 << (event))
#define FOR_EACH_EVENT(event, set) \
    for (EventSet rest_ = (set), event; rest_ && (event = __builtin_ctzll(rest_), true); rest_ &= rest_ - 1)

typedef struct {
    const Event *events[MAX_EVENTS]; /* in order */
    EventSet clashes[MAX_EVENTS];
    int32_t count;
    /* Combinations that were seen together, the commonest first. */
    EventSet seeds[MAX_SEEDS];
    int32_t seed_count;
} Candidates;

/* From the reads' alignments and, where those are in doubt, from assembly. */
Candidates *find_candidates(Arena *arena, const Window *window);

/* The cost of a genome having all these events. */
int32_t prior_of(const Candidates *candidates, EventSet events);

/* A growing list of events, each seen in a read or in an assembled path. */
#pragma once

#include <arena.h>
#include "event.h"

typedef struct Sighting {
    struct Sighting *previous;
    int32_t witness; /* numbers the reads, and then the paths */
    int32_t reads;   /* that the witness stands for */
    bool is_assembled;
    Event event;
} Sighting;

typedef struct {
    Arena *arena;
    Span bounds;
    Sighting *last;
    int32_t count, witness_count;
} Sightings;

/* Notes an event for the current witness, unless it leaves the bounds. */
static inline void add_sighting(Sightings *sightings, const Event *event, int32_t reads, bool is_assembled) {
    if (event->start < sightings->bounds.start || event->start + event->deleted > sightings->bounds.end) return;
    Sighting *sighting = NEW(sightings->arena, Sighting, 1);
    *sighting = (Sighting){sightings->last, sightings->witness_count, reads, is_assembled, *event};
    sightings->last = sighting;
    sightings->count++;
}

/* The cohort's alleles: what the samples' lines have in common, however they spell it. */
#pragma once

#include "records.h"
#include <arena.h>

/* In its shortest, leftmost spelling. */
typedef struct {
    int64_t start;
    Text ref, alt;
} Change;

typedef enum { KEPT, SUSPECT, DROPPED } Fate;

typedef struct {
    Change change;
    int32_t copies; /* in the samples' own calls */
    int32_t quality;
    Fate fate;
} Allele;

/* One of the changes that an allele of a line makes. */
typedef struct {
    Change change;
    const Line *line;
    int32_t sample;
    uint8_t own_allele;
    const Allele *allele;
} Event;

typedef struct {
    const Line *line;
    Event *events;
    int32_t event_count;
    int64_t start, end; /* of the line and its events together */
    bool is_split; /* whether a called allele makes several changes */
} Entry;

/* A sample's records in a region. The pointers move on with the sites. */
typedef struct {
    const Block *block, *blocks_end;
    const Line *lines, *lines_end;
    Entry *entry, *entries_end;
} Track;

typedef struct {
    const char *bases;
    int64_t start, end;
} Reference;

/* Gives each track its entries. Returns a line whose REF is not the reference's, and sets `sample`, or else NULL. */
const Line *find_events(Arena *arena, Reference reference, Track *tracks, int32_t sample_count, int32_t *sample);

/* In the order of their starts. A last one starts at INT64_MAX. */
Allele *unify_alleles(Arena *arena, const Track *tracks, int32_t sample_count);

static inline bool covers(Change change, int64_t place) {
    return change.start < place && place < change.start + change.ref.length;
}

/* Joining a region's samples, a batch of lines at a time. */
#pragma once

#include "families.h"

typedef struct {
    int64_t lines, filtered, snps, indels, transitions, transversions, genotypes, missing;
} Counts;

/* A part of the region that lies on one contig, and is inherited in one way. */
typedef struct {
    Text contig;
    int64_t origin, start, end;
    Chromosome chromosome;
} Stretch;

typedef struct {
    int64_t offset, start, end; /* of its text's end in the batch, and of its REF on the contig */
} Written;

typedef struct {
    /* Given. */
    Track *tracks;
    int32_t sample_count, trio_count;
    const Trio *trios;
    TrioCounts *trio_counts;

    /* A line that is not of this reference. */
    const Line *misfit;
    int32_t misfit_sample;

    /* The last batch. */
    char *text;
    Written *written;
    int64_t written_count;
    Counts counts;

    Arena arena;
    size_t text_room, written_room, costs_room;
    const Allele *next, **chosen;
    int64_t *places, *places_end; /* of the sites */
    Block *found;
    Site site;
    int32_t *costs, *scratch;
} Region;

/* These return false if memory ran out. */
bool open_region(Region *region, Reference reference);
/* Keeps those of a sample's packed blocks that lie under a site. */
bool take_blocks(Region *region, int32_t sample, const uint8_t *packed, const uint8_t *end);
/* The stretches must come in order. A batch is empty once its stretch has ended. */
bool write_batch(Region *region, Stretch stretch);

/* One difference from the reference: a SNP, an insertion or a deletion. */
#pragma once

#include "model.h"

typedef struct {
    int32_t start;
    int32_t deleted, inserted; /* A SNP has one of each. */
    int32_t slide;             /* how much further right an indel could be written */
    int32_t period;            /* of an indel's own bases */
    int32_t prior;
    int32_t error; /* the cost of a read showing it by mistake */
    bool is_slip;  /* whole units of a repeat */
    uint8_t bases[MAX_INDEL];
} Event;

static inline bool is_snp(const Event *event) { return event->deleted == event->inserted; }

/* What its VCF line covers: an indel takes the base before it along. */
static inline Span written_span(const Event *event) {
    return (Span){event->start - !is_snp(event), event->start + event->deleted};
}

void make_snp(Event *event, const uint8_t *reference, int32_t start, uint8_t base, int error);

/* A left-aligned insertion of `bases`, or a deletion if that is NULL. False if it is beyond what can be called. */
bool make_indel(Event *event, const Pile *pile, int32_t start, int32_t length, const uint8_t *bases);

/* The same for a step that inserts or deletes. */
bool indel_of_step(Event *event, const Pile *pile, const Read *read, Step step);

/* By position, with an insertion before whatever begins at its place. */
int compare_events(const Event *a, const Event *b);

/* Whether no haplotype can have both. */
bool events_clash(const Event *a, const Event *b);

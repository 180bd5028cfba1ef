/* A stretch of the reference with its reads. Positions count from the start of the stretch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* BAM's codes: a set of bases is the union of their bits. */
enum { BASE_A = 1, BASE_C = 2, BASE_G = 4, BASE_T = 8, BASE_N = 15 };

enum {
    MAX_INDEL = 150,
    /* An indel that can slide further than this along a repeat is not called. */
    MAX_SLIDE = 200,
    /* The stretch reaches this far past its reads, with N beyond the contig, so no step near a read leaves it. */
    REFERENCE_MARGIN = 1024,
};

typedef struct {
    uint64_t molecule; /* the same for mates, and for the exons of a spliced read */
    int32_t start, end; /* of the alignment */
    int32_t insert_start, insert_end; /* What lies outside is adapter, primer or folded back. */
    int32_t length;
    int32_t mate; /* the index of the mate that overlaps it, or -1 */
    int32_t cigar_count;
    uint8_t mapq;
    bool is_reverse, is_paired, is_proper;
    bool is_stray; /* Its mate or its own end gives cause to doubt that it belongs here. */
    const uint8_t *cigar, *bases, *qualities; /* as in BAM */
} Read;

typedef struct {
    const uint8_t *reference;
    int32_t length;
    const Read *reads; /* by their start */
    int32_t read_count;
    int32_t longest_span;
    const struct Rates *rates;
    double least_share; /* of the molecules, that an allele to be found may have */
} Pile;

typedef struct {
    int32_t start, end;
} Span;

typedef enum { ALIGNED, INSERTED, DELETED, CLIPPED, IGNORED, FINISHED } StepKind;

/* A CIGAR operation, with where it begins in the read and on the reference. */
typedef struct {
    StepKind kind;
    int32_t length, offset, position, index;
} Step;

static inline Step next_step(const Read *read, Step step) {
    static const StepKind kinds[16] = {ALIGNED, INSERTED, DELETED, DELETED, CLIPPED, IGNORED, IGNORED, ALIGNED,
                                       ALIGNED, IGNORED,  IGNORED, IGNORED, IGNORED, IGNORED, IGNORED, IGNORED};
    if (step.kind == ALIGNED || step.kind == DELETED) step.position += step.length;
    if (step.kind != DELETED && step.kind != IGNORED) step.offset += step.length;
    if (++step.index == read->cigar_count) {
        step.kind = FINISHED;
        return step;
    }
    uint32_t element;
    memcpy(&element, read->cigar + 4 * step.index, sizeof element);
    step.length = element >> 4;
    step.kind = step.length ? kinds[element & 15] : IGNORED;
    return step;
}

#define FOR_EACH_STEP(step, read)                                                            \
    for (Step step = next_step(read, (Step){IGNORED, 0, 0, (read)->start, -1}); step.kind != FINISHED; \
         step = next_step(read, step))

static inline uint8_t read_base(const Read *read, int32_t offset) {
    return read->bases[offset >> 1] >> (offset & 1 ? 0 : 4) & 15;
}

static inline bool is_definite(uint8_t base) { return 0x116 >> base & 1; }

/* 0 to 3, of a definite base. */
static inline int base_index(uint8_t base) { return (base >> 1) - (base >> 3); }

static inline bool differs(uint8_t base, uint8_t reference) { return is_definite(base) && !(base & reference); }

static inline uint8_t complement(uint8_t base) {
    return (base & 1) << 3 | (base & 2) << 1 | (base & 4) >> 1 | base >> 3;
}

/* The part of an aligned step that lies within `bounds` and within the insert. */
static inline Span aligned_within(const Read *read, Step step, Span bounds) {
    return (Span){MAX(step.position, MAX(bounds.start, read->insert_start)),
                  MIN(step.position + step.length, MIN(bounds.end, read->insert_end))};
}

/* The offset of the read's first base at or after `position`, as if its clips were aligned without gaps. */
int32_t offset_at(const Read *read, int32_t position);

/* The inverse of offset_at. An inserted base counts as lying at the next aligned one. */
int32_t position_at(const Read *read, int32_t offset);

/* The offsets of the read's bases that lie within `bounds` and within the insert. */
Span offsets_within(const Read *read, Span bounds);

/* The first read that starts at or after `position`. */
int32_t first_read_from(const Pile *pile, int32_t position);

#include "survey.h"

#include "clips.h"
#include "event.h"

enum {
    /* What the reads must say for a heterozygous SNP, before its prior. */
    MIN_SNP_EVIDENCE = PHRED(22),
    /* Reads that end near an indel do not show it, so each counts against it by less than HALF. */
    GAPLESS_READ = PHRED(1.5),
    INDEL_ALLOWANCE = PHRED(12),

    CLIP_SCATTER = 8,
    READS_PER_CLIP = 12,

    /* How far a window reaches from each kind of evidence. */
    SNP_REACH = 8,
    INDEL_REACH = 12,
    MAX_INSERTION_REACH = 50,
    CLIP_REACH = 64,
    /* An indel's window grows by at most this to leave a repeat, which is known by so many bases that recur. */
    MAX_REPEAT_REACH = 120,
    MIN_RECURRING = 5,
    /* A window is cut once in every aligned cell of this size that it covers whole. */
    CELL = 200,

    WORD_BASES = 16,
};

typedef struct {
    int32_t depth; /* at first, its change */
    int32_t mismatch_evidence[4];
    int32_t indel_evidence;
    int16_t indel_prior, indel_before, indel_after;
    int16_t clips, deleted_before, deleted_after; /* The clipped bases fit beyond these deletions. */
} Column;

/* Two bases to the byte as in a read, from base `phase` on. */
static const uint8_t *pack_reference(Arena *arena, const Pile *pile, int phase) {
    uint8_t *packed = NEW(arena, uint8_t, pile->length / 2 + 1);
    const uint8_t *bases = pile->reference + phase;
    for (int32_t i = 0, count = (pile->length - phase) / 2; i < count; i++)
        packed[i] = bases[2 * i] << 4 | bases[2 * i + 1];
    return packed;
}

static void add_mismatches(const Pile *pile, const uint8_t *packed[2], const Read *read, Step step, Column *columns) {
    Span span = aligned_within(read, step, (Span){0, pile->length});
    int32_t position = span.start, offset = step.offset + position - step.position;
    while (position < span.end) {
        int32_t count = offset & 1 ? 1 : MIN(WORD_BASES, span.end - position);
        if (count < WORD_BASES ||
            memcmp(read->bases + offset / 2, packed[position & 1] + position / 2, WORD_BASES / 2)) {
            for (int32_t i = 0; i < count; i++) {
                uint8_t base = read_base(read, offset + i);
                if (base != pile->reference[position + i] && differs(base, pile->reference[position + i]))
                    columns[position + i].mismatch_evidence[base_index(base)] +=
                        MIN(pile->rates->mismatch_costs[read->qualities[offset + i]], evidence_limit(read));
            }
        }
        position += count;
        offset += count;
    }
}

static void add_indel(const Pile *pile, const Read *read, Step step, Column *columns) {
    Event event;
    if (!indel_of_step(&event, pile, read, step)) return;
    Column *column = &columns[event.start];
    int32_t reach = INDEL_REACH + MIN(event.inserted, MAX_INSERTION_REACH);
    column->indel_prior = column->indel_evidence ? MIN(column->indel_prior, event.prior) : event.prior;
    column->indel_evidence += MIN(event.error, 2 * evidence_limit(read));
    column->indel_before = MAX(column->indel_before, reach);
    column->indel_after = MAX(column->indel_after, event.deleted + event.slide + reach);
}

static void add_clip(const Pile *pile, const Read *read, Step step, Column *column) {
    column->clips += column->clips < INT16_MAX;
    int16_t *deleted = step.position == read->start ? &column->deleted_before : &column->deleted_after;
    int32_t length = deletion_behind(pile->reference, read, step);
    *deleted = MAX(*deleted, length);
}

static Column *tally_columns(Arena *arena, const Pile *pile) {
    Column *columns = NEW(arena, Column, pile->length);
    const uint8_t *packed[2] = {pack_reference(arena, pile, 0), pack_reference(arena, pile, 1)};
    for (const Read *read = pile->reads; read < pile->reads + pile->read_count; read++) {
        columns[read->start].depth++;
        columns[read->end].depth--;
        FOR_EACH_STEP(step, read) {
            if (step.kind == ALIGNED) add_mismatches(pile, packed, read, step, columns);
            else if (step.kind == INSERTED || step.kind == DELETED) add_indel(pile, read, step, columns);
            else if (step.kind == CLIPPED && telling_bases(read, step))
                add_clip(pile, read, step, &columns[step.position]);
        }
    }
    return columns;
}

static void warm(int32_t *heat, int32_t start, int32_t end, int32_t amount) {
    heat[start] += amount;
    heat[end] -= amount;
}

/* Moves an edge that lies in a tandem repeat out of it. Only reads with both its ends tell a repeat's length. */
static int32_t past_repeat(const uint8_t *reference, int32_t edge, int outwards) {
    int32_t furthest = 0;
    for (int period = 1; period <= MAX_PERIOD; period++) {
        int32_t steps = -MIN_RECURRING;
        for (const uint8_t *base = reference + edge + outwards * steps;
             steps < MAX_REPEAT_REACH && *base == base[-outwards * period]; base += outwards)
            steps++;
        furthest = MAX(furthest, steps);
    }
    return edge + outwards * furthest;
}

/* Positive where a window must be, and higher where a cut would do more harm. */
static int32_t *measure_heat(Arena *arena, const Pile *pile, const Column *columns) {
    int32_t *heat = NEW(arena, int32_t, pile->length), depth = 0;
    for (int32_t at = 0; at < pile->length; at++) {
        const Column *column = &columns[at];
        const int32_t *evidence = column->mismatch_evidence;
        depth += column->depth;
        int32_t strongest = MAX(MAX(evidence[0], evidence[1]), MAX(evidence[2], evidence[3]));
        if (strongest >= MIN_SNP_EVIDENCE && strongest >= opposition(pile, HALF, depth) + MIN_SNP_EVIDENCE)
            warm(heat, at - SNP_REACH, at + 1 + SNP_REACH, 2);
        if (column->indel_evidence &&
            column->indel_evidence + INDEL_ALLOWANCE >= opposition(pile, GAPLESS_READ, depth) + column->indel_prior)
            warm(heat, past_repeat(pile->reference, at - column->indel_before, -1),
                 past_repeat(pile->reference, at + column->indel_after, 1), 8);
        if (column->clips) {
            int32_t nearby = 0;
            for (int32_t i = -CLIP_SCATTER; i <= CLIP_SCATTER; i++) nearby += column[i].clips;
            if (nearby >= 2 && nearby * READS_PER_CLIP >= opposition(pile, 1, depth)) {
                warm(heat, at - CLIP_REACH, at + CLIP_REACH, 1);
                warm(heat, at - column->deleted_before - INDEL_REACH, at + column->deleted_after + INDEL_REACH, 4);
            }
        }
    }
    for (int32_t at = 1; at < pile->length; at++) heat[at] += heat[at - 1];
    return heat;
}

static int32_t coolest(const int32_t *heat, int32_t cell) {
    int32_t best = cell;
    for (int32_t at = cell; at < cell + CELL; at++)
        if (heat[at] < heat[best]) best = at;
    return best;
}

Span *find_windows(Arena *arena, const Pile *pile, int64_t origin, int32_t *count) {
    const int32_t *heat = measure_heat(arena, pile, tally_columns(arena, pile));
    Span *windows = NEW(arena, Span, pile->length / SNP_REACH + 1);
    *count = 0;
    for (int32_t start = 0, end; start < pile->length; start = end + 1) {
        for (end = start; end < pile->length && heat[end];) end++;
        if (end == start) continue;
        int32_t to_next_cell = (CELL - (origin + start) % CELL) % CELL;
        for (int32_t cell = start + to_next_cell; cell + CELL <= end; cell += CELL) {
            int32_t cut = coolest(heat, cell);
            if (cut > start) windows[(*count)++] = (Span){start, cut};
            start = cut;
        }
        windows[(*count)++] = (Span){start, end};
    }
    return windows;
}

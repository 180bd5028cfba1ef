#include "confidence.h"

#include "clips.h"
#include "event.h"

enum {
    /* A read rules out an indel if it matches this far past the repeat that could hide one. */
    ANCHOR = 5,
    DELETED_BASE = PHRED(30),
    /* Of a read being clipped where there is no variant. The variant may begin a little before the clip. */
    CLIP = PHRED(20),
    CLIP_LEAD = 8,
};

/* A Confidence, which one instruction can add to. */
typedef int32_t Tally __attribute__((vector_size(sizeof(Confidence)), aligned(4), may_alias));
enum { DEPTH, NO_COPY, ONE_COPY, ALL_COPIES };

/* What one read adds, by whether it shows the reference and by the cost of its being wrong. */
typedef Tally Observations[2][MAX_READ_EVIDENCE + 1];
static const Tally ONLY_DEPTH = {1};

static void tabulate(Observations observations, int ploidy) {
    double share = 1.0 / ploidy;
    for (int32_t error = 0; error <= MAX_READ_EVIDENCE; error++) {
        observations[false][error] = (Tally){1, error, cost_of(share + (1 - share) * chances[error]), 0};
        observations[true][error] = (Tally){1, 0, cost_of(1 - share + share * chances[error]), error};
    }
}

/* Where the longest repeat that begins right after a base ends. It never lies before that of the base before. */
static int32_t repeat_end(const uint8_t *reference, int32_t at) {
    int32_t longest = 0;
    for (int period = 1; period <= MAX_PERIOD; period++) {
        int32_t run = 0;
        while (run < MAX_SLIDE && reference[at + 1 + run] == reference[at + 1 + run + period]) run++;
        longest = MAX(longest, run);
    }
    return at + 1 + longest;
}

/* The end of those bases in `part` after which the read would show an indel. */
static int32_t anchored_end(const uint8_t *reference, const Read *read, Step step, Span part) {
    int32_t step_end = step.position + step.length;
    if (step_end < read->end) return part.end;
    int32_t end = MIN(part.end, step_end - ANCHOR);
    while (end > part.start && repeat_end(reference, end - 1) + ANCHOR > step_end) end--;
    return end;
}

static void add_bases(const Pile *pile, const Observations observations, const Read *read, Step step, Span part,
                      Tally *tally) {
    const uint8_t *reference = pile->reference;
    const int16_t *mismatch_costs = pile->rates->mismatch_costs;
    int32_t limit = evidence_limit(read);
    const Read own = *read; /* A copy, which the writes cannot touch. */
    for (int32_t at = part.start, offset = step.offset + at - step.position; at < part.end; at++, offset++) {
        uint8_t base = read_base(&own, offset);
        int32_t error = MIN(mismatch_costs[own.qualities[offset]], limit);
        if (__builtin_expect(base == reference[at] && base != BASE_N, true))
            *tally++ += observations[true][error];
        else if (base == BASE_N || reference[at] == BASE_N)
            *tally++ += ONLY_DEPTH;
        else
            *tally++ += observations[!differs(base, reference[at])][error];
    }
}

/* The bases after which a clip, or a gap too long to call, may hide a variant. */
static Span unexplained(const Read *read, Step step) {
    int32_t at = step.position;
    if (step.kind != CLIPPED)
        return at > read->insert_start && at < read->insert_end ? (Span){at - CLIP_LEAD, at} : (Span){0, 0};
    int32_t length = MIN(telling_bases(read, step), MAX_INDEL);
    if (!length) return (Span){0, 0};
    return at == read->start ? (Span){at - length - 1, at + CLIP_LEAD} : (Span){at - CLIP_LEAD, at + length};
}

void measure_confidence(Arena *arena, const Pile *pile, Span span, int ploidy, Confidence *confidences) {
    Observations observations;
    tabulate(observations, ploidy);
    Place *places = NEW(arena, Place, pile->length);
    Tally *bases = (Tally *)confidences;
    Tally *indels = NEW(arena, Tally, span.end - span.start); /* Of one that begins after the base. */
    describe_places(pile->rates, pile->reference, pile->length, places);

    for (const Read *read = pile->reads; read < pile->reads + pile->read_count; read++) {
        const Read *mate = read->mate < 0 ? NULL : &pile->reads[read->mate];
        Span unseen = {mate && mate < read ? MAX(span.start, MIN(mate->end, mate->insert_end)) : span.start, span.end};
        int32_t limit = evidence_limit(read);
        FOR_EACH_STEP(step, read) {
            Event event;
            bool is_gap = step.kind == INSERTED || step.kind == DELETED;
            if (is_gap && indel_of_step(&event, pile, read, step)) {
                if (event.start > unseen.start && event.start <= unseen.end)
                    indels[event.start - 1 - span.start] += observations[false][MIN(event.error, limit)];
            } else if (is_gap || step.kind == CLIPPED) {
                Span hidden = unexplained(read, step);
                for (int32_t at = MAX(hidden.start, span.start); at < MIN(hidden.end, span.end); at++)
                    indels[at - span.start] += observations[false][MIN(CLIP, limit)];
            }
            Span part = aligned_within(read, step, unseen);
            if (part.start >= part.end) continue;
            if (step.kind == DELETED) {
                for (int32_t at = part.start; at < part.end; at++)
                    bases[at - span.start] +=
                        observations[false][MIN(MIN(DELETED_BASE, places[at].openings[LOSS]), limit)];
            } else if (step.kind == ALIGNED) {
                add_bases(pile, observations, read, step, part, &bases[part.start - span.start]);
                for (int32_t at = part.start, end = anchored_end(pile->reference, read, step, part); at < end; at++)
                    indels[at - span.start] += observations[true][MIN(cheaper_opening(&places[at + 1]), limit)];
            }
        }
    }
    for (int32_t i = 0; i < span.end - span.start; i++) {
        Tally of_base = bases[i], of_indel = indels[i];
        int32_t is_weaker = -(of_indel[ONE_COPY] - of_indel[NO_COPY] < of_base[ONE_COPY] - of_base[NO_COPY]);
        Tally replaced = (Tally){0, -1, -1, -1} & is_weaker;
        bases[i] = (of_indel & replaced) | (of_base & ~replaced);
    }
}

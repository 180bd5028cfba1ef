#include "candidates.h"

#include <stdlib.h>

#include "assembly.h"
#include "clips.h"

enum {
    MIN_MISMATCH = PHRED(12),
    /* An event is a candidate if its sightings outweigh its prior and this for each read there, less an allowance. */
    PER_READ = PHRED(1),
    ALLOWANCE = PHRED(8),
    /* Either of these calls for assembly. */
    MIN_CLIPS = 2,
    MIN_CLUSTER = 4,

    /* Variants cluster, so each one after a window's first is likelier by this. */
    CLUSTERING = PHRED(6),
    MIN_PRIOR = PHRED(6),
    /* A repeat that has slipped on one haplotype has often slipped to another length on the other. */
    SECOND_LENGTH = PHRED(8),
};

/* All sightings of one event. */
typedef struct {
    const Sighting **first;
    int32_t count;
    int32_t merit;
} Tally;

typedef struct {
    EventSet events;
    int32_t reads;
} Seed;

/* Returns whether the read has a telling clip in the window. */
static bool sight_alignment(Sightings *sightings, const Window *window, const Segment *segment) {
    const Read *read = segment->read;
    const uint8_t *reference = window->pile->reference;
    bool is_clipped = false;
    Event event = {0};
    FOR_EACH_STEP(step, read) {
        if (step.kind == ALIGNED) {
            Span span = aligned_within(read, step, window->bounds);
            for (int32_t at = span.start, offset = step.offset + at - step.position; at < span.end; at++, offset++) {
                uint8_t base = read_base(read, offset);
                if (base == reference[at] || !differs(base, reference[at])) continue;
                make_snp(&event, reference, at, base, window->pile->rates->mismatch_costs[read->qualities[offset]]);
                if (event.error >= MIN_MISMATCH) add_sighting(sightings, &event, 1, false);
            }
        } else if (step.kind == INSERTED || step.kind == DELETED) {
            if (indel_of_step(&event, window->pile, read, step)) add_sighting(sightings, &event, 1, false);
        } else if (step.kind == CLIPPED && step.position >= window->core.start && step.position < window->core.end) {
            is_clipped |= telling_bases(read, step) > 0;
        }
    }
    sightings->witness_count++;
    return is_clipped;
}

static int by_event(const void *a, const void *b) {
    return compare_events(&(*(const Sighting **)a)->event, &(*(const Sighting **)b)->event);
}

static int by_tallied_event(const void *a, const void *b) {
    return by_event(((const Tally *)a)->first, ((const Tally *)b)->first);
}

static int by_merit(const void *a, const void *b) {
    int order = COMPARE(((const Tally *)b)->merit, ((const Tally *)a)->merit);
    return order ? order : by_tallied_event(a, b);
}

static int by_events(const void *a, const void *b) {
    return COMPARE(((const Seed *)a)->events, ((const Seed *)b)->events);
}

static int by_reads(const void *a, const void *b) {
    int order = COMPARE(((const Seed *)b)->reads, ((const Seed *)a)->reads);
    return order ? order : by_events(a, b);
}

static int32_t *measure_depths(Arena *arena, const Window *window) {
    Span bounds = window->bounds;
    int32_t *depths = NEW(arena, int32_t, bounds.end - bounds.start + 1);
    for (int32_t i = 0; i < window->segment_count; i++) {
        const Read *read = window->segments[i].read;
        depths[MAX(read->start, bounds.start) - bounds.start]++;
        depths[MIN(read->end, bounds.end) - bounds.start]--;
    }
    for (int32_t i = 0; i < bounds.end - bounds.start; i++) depths[i + 1] += depths[i];
    return depths;
}

/* The events that deserve a place in a haplotype: the best MAX_EVENTS, in order. */
static Tally *choose_events(Arena *arena, const Pile *pile, const Sightings *sightings, const int32_t *depths,
                            int32_t *count) {
    const Sighting **sorted = NEW(arena, const Sighting *, sightings->count), **end = sorted;
    for (const Sighting *sighting = sightings->last; sighting; sighting = sighting->previous) *end++ = sighting;
    qsort(sorted, sightings->count, sizeof *sorted, by_event);

    Tally *tallies = NEW(arena, Tally, sightings->count);
    *count = 0;
    for (const Sighting **first = sorted, **next; first < end; first = next) {
        const Event *event = &(*first)->event;
        int32_t aligned = 0, assembled = 0;
        for (next = first; next < end && !by_event(first, next); next++) {
            int32_t evidence = (*next)->reads * MIN((*next)->event.error, 2 * MAX_READ_EVIDENCE);
            if ((*next)->is_assembled) assembled = MAX(assembled, evidence);
            else aligned += evidence;
        }
        int32_t depth = depths[event->start - sightings->bounds.start];
        int32_t merit = MAX(aligned, assembled) + ALLOWANCE - event->prior - opposition(pile, PER_READ, depth);
        if (merit >= 0) tallies[(*count)++] = (Tally){first, next - first, merit};
    }
    if (*count > MAX_EVENTS) {
        qsort(tallies, *count, sizeof *tallies, by_merit);
        *count = MAX_EVENTS;
        qsort(tallies, *count, sizeof *tallies, by_tallied_event);
    }
    return tallies;
}

static void choose_seeds(Arena *arena, Candidates *candidates, const Tally *tallies, int32_t witness_count) {
    Seed *seeds = NEW(arena, Seed, witness_count);
    for (int32_t event = 0; event < candidates->count; event++) {
        for (int32_t i = 0; i < tallies[event].count; i++) {
            const Sighting *sighting = tallies[event].first[i];
            Seed *seed = &seeds[sighting->witness];
            if (!(seed->events & candidates->clashes[event])) seed->events |= ONLY(event);
            seed->reads = sighting->reads;
        }
    }
    qsort(seeds, witness_count, sizeof *seeds, by_events);
    int32_t count = 0;
    for (int32_t i = 0; i < witness_count; i++) {
        if (count && seeds[count - 1].events == seeds[i].events) seeds[count - 1].reads += seeds[i].reads;
        else if (seeds[i].events) seeds[count++] = seeds[i];
    }
    qsort(seeds, count, sizeof *seeds, by_reads);
    candidates->seed_count = MIN(count, MAX_SEEDS);
    for (int32_t i = 0; i < candidates->seed_count; i++) candidates->seeds[i] = seeds[i].events;
}

Candidates *find_candidates(Arena *arena, const Window *window) {
    Candidates *candidates = NEW(arena, Candidates, 1);
    Sightings sightings = {.arena = arena, .bounds = window->bounds};
    const int32_t *depths = measure_depths(arena, window);
    int32_t clips = 0;
    for (int32_t i = 0; i < window->segment_count; i++)
        clips += sight_alignment(&sightings, window, &window->segments[i]);
    const Tally *tallies = choose_events(arena, window->pile, &sightings, depths, &candidates->count);
    if (clips >= MIN_CLIPS || candidates->count >= MIN_CLUSTER) {
        assemble(&sightings, window);
        tallies = choose_events(arena, window->pile, &sightings, depths, &candidates->count);
    }
    for (int32_t i = 0; i < candidates->count; i++) {
        candidates->events[i] = &(*tallies[i].first)->event;
        for (int32_t j = 0; j < i; j++) {
            if (!events_clash(candidates->events[i], candidates->events[j])) continue;
            candidates->clashes[i] |= ONLY(j);
            candidates->clashes[j] |= ONLY(i);
        }
    }
    choose_seeds(arena, candidates, tallies, sightings.witness_count);
    return candidates;
}

int32_t prior_of(const Candidates *candidates, EventSet events) {
    int32_t cost = 0, least_likely = 0;
    const Event *before = NULL;
    FOR_EACH_EVENT(index, events) {
        const Event *event = candidates->events[index];
        int32_t prior = MAX(MIN_PRIOR, event->prior - CLUSTERING);
        bool is_second_length = before && before->start == event->start && before->is_slip && event->is_slip;
        cost += is_second_length ? MIN(prior, SECOND_LENGTH) : prior;
        least_likely = MAX(least_likely, event->prior);
        if (!is_snp(event)) before = event;
    }
    return events ? cost + least_likely - MAX(MIN_PRIOR, least_likely - CLUSTERING) : 0;
}

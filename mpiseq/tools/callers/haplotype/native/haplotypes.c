#include "haplotypes.h"

#include "mixture.h"

enum {
    /* The band reaches this far beyond the candidates' own gaps. */
    SPARE_REACH = 4,
    MAX_ROUNDS = 12,
    /* A read that fits no haplotype better than this holds foreign bases, which favour one or another by chance. */
    MISFIT = PHRED(140),
    MISFIT_EVIDENCE = PHRED(10),
    /* A site is homozygous half as often as it is heterozygous. */
    HOMOZYGOUS = PHRED(3),
};

typedef struct {
    Arena *arena;
    Explanation *explanation;
    PairHmm hmm;
    uint8_t *bases;
    Place *places;
    int16_t *lowest_costs; /* of each segment, over the haplotypes so far */
} Search;

int32_t spell(const Explanation *explanation, EventSet events, Span span, uint8_t *bases, int32_t capacity) {
    const uint8_t *reference = explanation->window->pile->reference;
    int32_t at = span.start, length = 0;
    FOR_EACH_EVENT(index, events) {
        const Event *event = explanation->candidates->events[index];
        while (at < event->start && length < capacity) bases[length++] = reference[at++];
        for (int32_t i = 0; i < event->inserted && length < capacity; i++) bases[length++] = event->bases[i];
        at += event->deleted;
    }
    while (at < span.end && length < capacity) bases[length++] = reference[at++];
    return length;
}

/* Wide enough for the two longest indels, and for all insertions or all deletions, on one haplotype. */
static int32_t choose_reach(const Candidates *candidates) {
    int32_t longest = 0, second = 0, totals[2] = {0}, longest_here[2] = {0}, here = -1;
    for (int32_t i = 0; i < candidates->count; i++) {
        const Event *event = candidates->events[i];
        if (is_snp(event)) continue;
        int32_t length = event->inserted + event->deleted, kind = event->deleted > 0;
        second = MAX(second, MIN(longest, length));
        longest = MAX(longest, length);
        /* Indels with one start exclude each other. */
        if (event->start != here) here = event->start, longest_here[0] = longest_here[1] = 0;
        totals[kind] += MAX(0, length - longest_here[kind]);
        longest_here[kind] = MAX(longest_here[kind], length);
    }
    return MIN(MAX(longest + second, MAX(totals[0], totals[1])), MAX_INDEL) + SPARE_REACH;
}

static Search start_search(Arena *arena, Explanation *explanation, bool uses_avx2) {
    const Window *window = explanation->window;
    const Segment *segments = window->segments;
    int32_t count = window->segment_count, rows = window->bounds.end - window->bounds.start;
    for (int32_t i = 0; i < count; i++) rows = MAX(rows, segments[i].row + segments[i].length);
    PairHmm hmm =
        new_pair_hmm(arena, window->pile->rates, count, rows, choose_reach(explanation->candidates), uses_avx2);
    int16_t *lowest_costs = NEW(arena, int16_t, count);
    for (int32_t i = 0; i < count; i++) {
        const Segment *segment = &segments[i];
        place_read(&hmm, i, segment->row, segment->length, segment->bases, segment->read->qualities + segment->offset);
        lowest_costs[i] = MAX_PATH_COST;
    }
    int32_t length = haplotype_length(&hmm);
    return (Search){arena, explanation, hmm, NEW(arena, uint8_t, length), NEW(arena, Place, length), lowest_costs};
}

/* Scores the reads against a haplotype, unless it is known. Of two spellings, the likelier stays. */
static bool consider(Search *search, EventSet events) {
    Explanation *explanation = search->explanation;
    const Window *window = explanation->window;
    Haplotype *haplotypes = explanation->haplotypes;
    for (int32_t i = 0; i < explanation->count; i++)
        if (haplotypes[i].events == events) return false;

    int32_t length = haplotype_length(&search->hmm), reach = search->hmm.reach;
    Span span = {window->bounds.start - reach, window->bounds.end + MAX_INDEL + reach + 1};
    memset(search->bases, BASE_N, length);
    spell(explanation, events, span, search->bases, length);
    for (int32_t i = 0; i < explanation->count; i++) {
        if (memcmp(haplotypes[i].bases, search->bases, length)) continue;
        const Candidates *candidates = explanation->candidates;
        bool is_likelier = prior_of(candidates, events) < prior_of(candidates, haplotypes[i].events);
        if (is_likelier) haplotypes[i].events = events;
        return is_likelier;
    }
    if (explanation->count == (is_mixture(explanation->goal) ? MAX_HAPLOTYPES : MAX_PAIRED_HAPLOTYPES)) return false;

    Haplotype *haplotype = &haplotypes[explanation->count++];
    *haplotype = (Haplotype){events, search->bases, NEW(search->arena, int16_t, LANES * search->hmm.batch_count),
                             NEW(search->arena, int16_t, window->fragment_count)};
    search->bases = NEW(search->arena, uint8_t, length);
    describe_places(window->pile->rates, haplotype->bases, length, search->places);
    score_reads(&search->hmm, search->places, haplotype->segment_costs);
    for (int32_t i = 0; i < window->segment_count; i++)
        search->lowest_costs[i] = MIN(search->lowest_costs[i], haplotype->segment_costs[i]);
    return true;
}

/* Mates that overlap are one molecule: against each haplotype, the one with the stronger objection speaks. */
static void weigh_fragments(const Search *search, Haplotype *haplotype) {
    const Window *window = search->explanation->window;
    memset(haplotype->fragment_costs, 0, window->fragment_count * sizeof *haplotype->fragment_costs);
    for (int32_t i = 0; i < window->segment_count; i++) {
        const Segment *segment = &window->segments[i];
        int limit = search->lowest_costs[i] > MISFIT ? MISFIT_EVIDENCE : evidence_limit(segment->read);
        int16_t cost = MIN(haplotype->segment_costs[i] - search->lowest_costs[i], limit);
        haplotype->fragment_costs[segment->fragment] = MAX(haplotype->fragment_costs[segment->fragment], cost);
    }
}

int32_t prior_of_pair(const Explanation *explanation, EventSet first, EventSet second) {
    bool is_homozygous = explanation->goal.ploidy == 2 && first & second;
    return prior_of(explanation->candidates, first | second) + HOMOZYGOUS * is_homozygous;
}

static int32_t cost_of_pair(const Explanation *explanation, const Haplotype *first, const Haplotype *second) {
    int32_t cost = prior_of_pair(explanation, first->events, second->events);
    for (int32_t i = 0; i < explanation->window->fragment_count; i++)
        cost += mixed(first->fragment_costs[i], second->fragment_costs[i]);
    return cost;
}

static void choose_pair(Arena *arena, Explanation *explanation) {
    const Haplotype *haplotypes = explanation->haplotypes;
    Pair best = {.cost = IMPOSSIBLE};
    explanation->pairs = NEW(arena, Pair, explanation->count * (explanation->count + 1) / 2);
    explanation->pair_count = 0;
    for (int32_t second = 0; second < explanation->count; second++) {
        for (int32_t first = explanation->goal.ploidy == 1 ? second : 0; first <= second; first++) {
            Pair pair = {first, second, cost_of_pair(explanation, &haplotypes[first], &haplotypes[second])};
            explanation->pairs[explanation->pair_count++] = pair;
            if (pair.cost < best.cost) best = pair;
        }
    }
    explanation->chosen[0] = best.first;
    explanation->chosen[1] = best.second;
    explanation->chosen_count = 2;
}

static void choose(const Search *search) {
    Explanation *explanation = search->explanation;
    for (int32_t i = 0; i < explanation->count; i++) weigh_fragments(search, &explanation->haplotypes[i]);
    (is_mixture(explanation->goal) ? choose_mixture : choose_pair)(search->arena, explanation);
}

/* Tries each event's presence or absence on each of the chosen haplotypes. Returns whether any of that was new. */
static bool consider_neighbours(Search *search) {
    const Explanation *explanation = search->explanation;
    const Candidates *candidates = explanation->candidates;
    bool is_new = false;
    for (int32_t i = 0; i < explanation->chosen_count; i++) {
        EventSet events = explanation->haplotypes[explanation->chosen[i]].events;
        for (int32_t event = 0; event < candidates->count; event++)
            is_new |= consider(search, (events ^ ONLY(event)) & ~candidates->clashes[event]);
    }
    return is_new;
}

/* Climbs from the combinations that were seen, one event at a time, so it never lists all combinations. */
Explanation *explain_reads(Arena *arena, const Window *window, const Candidates *candidates, Goal goal,
                           bool uses_avx2) {
    Explanation *explanation = NEW(arena, Explanation, 1);
    explanation->window = window;
    explanation->candidates = candidates;
    explanation->goal = goal;
    Search search = start_search(arena, explanation, uses_avx2);
    consider(&search, 0);
    for (int32_t i = 0; i < candidates->seed_count; i++) consider(&search, candidates->seeds[i]);
    choose(&search);
    for (int round = 0; round < MAX_ROUNDS && consider_neighbours(&search); round++) choose(&search);
    return explanation;
}

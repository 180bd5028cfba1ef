#include "evidence.h"

#include "clips.h"

enum {
    /* A fragment counts for an allele if all others are less likely by this. */
    INFORMATIVE = PHRED(2),
    LONG_INDEL = 20,
    SURROUNDINGS = 500,
    FITTING_ROUNDS = 30,
};

/* A clip inside the window may be the variant's own doing. */
static bool is_clipped_outside(const Read *read, Span bounds) {
    FOR_EACH_STEP(step, read) {
        bool is_outside = step.position < bounds.start || step.position > bounds.end;
        if (step.kind == CLIPPED && is_outside && telling_bases(read, step)) return true;
    }
    return false;
}

static double measure_excess_depth(const Pile *pile, int32_t position) {
    Span around = {position - SURROUNDINGS, position + SURROUNDINGS};
    int64_t here = 0, bases = 0;
    const Read *read = pile->reads + first_read_from(pile, around.start - pile->longest_span);
    for (; read < pile->reads + pile->read_count && read->start < around.end; read++) {
        here += read->start <= position && position < read->end;
        bases += MAX(0, MIN(read->end, around.end) - MAX(read->start, around.start));
    }
    return 2.0 * SURROUNDINGS * here / MAX(1, bases);
}

/* One for each fragment, without a read if the fragment misses the span. */
static Observation *observe_reads(Arena *arena, const Window *window, Span span) {
    Observation *observations = NEW(arena, Observation, window->fragment_count);
    for (const Segment *segment = window->segments; segment < window->segments + window->segment_count; segment++) {
        const Read *read = segment->read;
        int32_t first = offset_at(read, span.start), end = offset_at(read, span.end);
        bool is_inside =
            MAX(read->start, read->insert_start) <= span.start && span.end <= MIN(read->end, read->insert_end);
        if (!is_inside && MAX(first, segment->offset) >= MIN(end, segment->offset + segment->length)) continue;
        Observation *observation = &observations[segment->fragment];
        observation->has_both_mates = observation->read != NULL;
        observation->is_stray |= read->is_stray || is_clipped_outside(read, window->bounds);
        observation->read = read;
        int32_t from_end = MIN(MAX(first, end - 1), read->length - 1 - first);
        observation->from_end = MAX(observation->from_end, from_end);
    }
    return observations;
}

Evidence gather_evidence(Arena *arena, const Explanation *explanation, const Locus *locus) {
    const Window *window = explanation->window;
    Evidence evidence = {observe_reads(arena, window, locus->span), 0, locus->allele_count,
                         measure_excess_depth(window->pile, locus->span.start)};
    FOR_EACH_EVENT(index, locus->touching) {
        const Event *event = explanation->candidates->events[index];
        evidence.has_long_indel |= event->inserted + event->deleted >= LONG_INDEL;
    }
    for (int32_t fragment = 0; fragment < window->fragment_count; fragment++) {
        Observation observation = evidence.observations[fragment];
        if (!observation.read) continue;
        for (int allele = 0; allele <= MAX_ALLELES; allele++) observation.costs[allele] = MAX_READ_EVIDENCE;
        for (int32_t i = 0; i < explanation->count; i++) {
            if (locus->allele_of[i] == OTHER_ALLELE) continue;
            int16_t *cost = &observation.costs[locus->allele_of[i]];
            *cost = MIN(*cost, explanation->haplotypes[i].fragment_costs[fragment]);
        }
        evidence.observations[evidence.count++] = observation;
    }
    return evidence;
}

void list_alleles(Evidence *evidence, const bool *is_listed) {
    int listed[MAX_ALLELES], count = 0;
    for (int allele = 0; allele < evidence->allele_count; allele++)
        if (is_listed[allele]) listed[count++] = allele;
    evidence->allele_count = count;
    for (int32_t i = 0; i < evidence->count; i++) {
        int16_t *costs = evidence->observations[i].costs, best = MAX_READ_EVIDENCE, runner_up = MAX_READ_EVIDENCE;
        for (int allele = 0; allele < count; allele++) {
            costs[allele] = costs[listed[allele]];
            runner_up = MIN(runner_up, MAX(best, costs[allele]));
            best = MIN(best, costs[allele]);
        }
        costs[count] = runner_up;
    }
}

int shown_allele(const Evidence *evidence, const Observation *observation) {
    for (int allele = 0; allele < evidence->allele_count; allele++)
        if (observation->costs[evidence->allele_count] - observation->costs[allele] >= INFORMATIVE) return allele;
    return UNINFORMATIVE;
}

int32_t cost_given(const Evidence *evidence, Shares shares) {
    Product product = CERTAIN;
    for (int32_t i = 0; i < evidence->count; i++) multiply(&product, chance_given(&evidence->observations[i], &shares));
    return cost_of_product(product);
}

/* By expectation and maximisation, with each fragment's say shared out among the alleles. */
Shares fit_shares(const Evidence *evidence, Shares shares) {
    for (int round = 0; round < FITTING_ROUNDS && evidence->count; round++) {
        Shares next = {0};
        for (int32_t i = 0; i < evidence->count; i++) {
            const Observation *observation = &evidence->observations[i];
            double weight = 1 / (chance_given(observation, &shares) * evidence->count);
            for (int allele = 0; allele < evidence->allele_count; allele++)
                next.of[allele] += weight * shares.of[allele] * chances[observation->costs[allele]];
        }
        for (int allele = 0; allele < evidence->allele_count; allele++)
            if (shares.of[allele]) shares.of[allele] = MAX(next.of[allele], 1e-9);
    }
    return shares;
}

Shares with_share(Shares shares, int allele, double share) {
    double others = shares.of[allele] = 0;
    for (int other = 0; other <= MAX_ALLELES; other++) others += shares.of[other];
    for (int other = 0; other <= MAX_ALLELES; other++) shares.of[other] *= (1 - share) / others;
    shares.of[allele] = share;
    return shares;
}

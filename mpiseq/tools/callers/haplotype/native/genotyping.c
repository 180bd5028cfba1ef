#include "genotyping.h"

#include "annotations.h"

/* A fragment counts for an allele if all others are less likely by this. */
enum { INFORMATIVE = PHRED(2), OTHER_ALLELE = -1 };

/* Called events whose VCF lines would overlap. */
typedef struct {
    Span span;
    EventSet touching; /* all candidates that lie in the span, called or not */
    EventSet alleles[MAX_ALLELES];
    int32_t allele_count;
} Locus;

static int allele_of(const Locus *locus, const Haplotype *haplotype) {
    for (int allele = 0; allele < locus->allele_count; allele++)
        if ((haplotype->events & locus->touching) == locus->alleles[allele]) return allele;
    return OTHER_ALLELE;
}

/* Takes the first locus out of `called`. */
static Locus take_locus(const Explanation *explanation, EventSet *called) {
    const Candidates *candidates = explanation->candidates;
    Locus locus = {.span = written_span(candidates->events[__builtin_ctzll(*called)]), .allele_count = 1};
    for (EventSet before = ~locus.touching; before != locus.touching;) {
        before = locus.touching;
        for (int32_t event = 0; event < candidates->count; event++) {
            Span span = written_span(candidates->events[event]);
            if (span.start >= locus.span.end || span.end <= locus.span.start) continue;
            locus.touching |= ONLY(event);
            if (*called & ONLY(event))
                locus.span = (Span){MIN(span.start, locus.span.start), MAX(span.end, locus.span.end)};
        }
    }
    *called &= ~locus.touching;
    EventSet first = explanation->haplotypes[explanation->best.first].events & locus.touching;
    EventSet second = explanation->haplotypes[explanation->best.second].events & locus.touching;
    if (MIN(first, second) && first != second) locus.alleles[locus.allele_count++] = MIN(first, second);
    locus.alleles[locus.allele_count++] = MAX(first, second);
    return locus;
}

static bool all_alleles_share(const Site *site, bool last) {
    for (int allele = 0; allele < site->allele_count; allele++) {
        int32_t length = site->allele_lengths[allele];
        uint8_t reference = site->alleles[0][last ? site->allele_lengths[0] - 1 : 0];
        if (length < 2 || site->alleles[allele][last ? length - 1 : 0] != reference) return false;
    }
    return true;
}

/* Returns false if two alleles are the same bases, as when events cancel. */
static bool spell_alleles(Arena *results, const Explanation *explanation, const Locus *locus, Site *site) {
    site->start = locus->span.start;
    site->allele_count = locus->allele_count;
    for (int allele = 0; allele < locus->allele_count; allele++) {
        int32_t capacity = locus->span.end - locus->span.start;
        FOR_EACH_EVENT(event, locus->alleles[allele]) capacity += explanation->candidates->events[event]->inserted;
        uint8_t *bases = NEW(results, uint8_t, capacity);
        int32_t length = spell(explanation, locus->alleles[allele], locus->span, bases, capacity);
        for (int other = 0; other < allele; other++)
            if (length == site->allele_lengths[other] && !memcmp(bases, site->alleles[other], length)) return false;
        site->alleles[allele] = bases;
        site->allele_lengths[allele] = length;
    }
    while (all_alleles_share(site, true))
        for (int allele = 0; allele < site->allele_count; allele++) site->allele_lengths[allele]--;
    for (; all_alleles_share(site, false); site->start++)
        for (int allele = 0; allele < site->allele_count; allele++)
            site->alleles[allele]++, site->allele_lengths[allele]--;
    return true;
}

/* Sums the posterior over all genotypes of haplotypes, by what they say of this locus. */
static void weigh_genotype(const Explanation *explanation, const int *alleles, Site *site) {
    int first = alleles[explanation->best.first], second = alleles[explanation->best.second];
    int32_t all = IMPOSSIBLE, no_variant = IMPOSSIBLE, wrong = IMPOSSIBLE;
    for (int32_t i = 0; i < explanation->genotype_count; i++) {
        Genotype genotype = explanation->genotypes[i];
        int a = alleles[genotype.first], b = alleles[genotype.second];
        all = either(all, genotype.cost);
        if (a == 0 && b == 0) no_variant = either(no_variant, genotype.cost);
        if (MIN(a, b) != MIN(first, second) || MAX(a, b) != MAX(first, second)) wrong = either(wrong, genotype.cost);
    }
    site->genotype[0] = MIN(first, second);
    site->genotype[1] = MAX(first, second);
    site->quality = MAX(0, no_variant - all);
    site->genotype_quality = MAX(0, wrong - all);
}

/* Adds a fragment to the likelihoods, and returns the allele that it shows. */
static int add_fragment(const Explanation *explanation, const int *alleles, int32_t fragment, Site *site) {
    int32_t costs[MAX_ALLELES] = {IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE};
    for (int32_t i = 0; i < explanation->count; i++)
        if (alleles[i] != OTHER_ALLELE)
            costs[alleles[i]] = MIN(costs[alleles[i]], explanation->haplotypes[i].fragment_costs[fragment]);

    /* As in GATK, an allele that was not seen fits as well as the runner-up. */
    int best = 0, any_other = site->allele_count;
    for (int allele = 1; allele < any_other; allele++) {
        costs[any_other] = MIN(costs[any_other], MAX(costs[allele], costs[best]));
        if (costs[allele] < costs[best]) best = allele;
    }
    int32_t *likelihood = site->likelihoods;
    for (int b = 0; b <= any_other; b++)
        for (int a = explanation->ploidy == 1 ? b : 0; a <= b; a++) *likelihood++ += mixed(costs[a], costs[b]);
    return costs[any_other] - costs[best] >= INFORMATIVE ? best : UNINFORMATIVE;
}

/* Each fragment's read at the locus, or NULL. Where both mates are there, the one with the better base speaks. */
static const Read **choose_reads(Arena *arena, const Window *window, Span span) {
    const Read **reads = NEW(arena, const Read *, window->fragment_count);
    uint8_t *qualities = NEW(arena, uint8_t, window->fragment_count);
    for (const Segment *segment = window->segments; segment < window->segments + window->segment_count; segment++) {
        const Read *read = segment->read;
        int32_t first = offset_at(read, span.start), end = offset_at(read, span.end);
        bool is_inside = read->start <= span.start && span.end <= read->end;
        if (!is_inside && MAX(first, segment->offset) >= MIN(end, segment->offset + segment->length)) continue;
        uint8_t quality = read->qualities[MIN(first, read->length - 1)];
        bool wins_tie = (read->start - span.start) & 1; /* arbitrary, so that neither strand is favoured */
        if (reads[segment->fragment] && quality + wins_tie <= qualities[segment->fragment]) continue;
        reads[segment->fragment] = read;
        qualities[segment->fragment] = quality;
    }
    return reads;
}

static void weigh_reads(Arena *arena, const Explanation *explanation, const int *alleles, Span span, Site *site) {
    const Window *window = explanation->window;
    const Read **reads = choose_reads(arena, window, span);
    Vote *votes = NEW(arena, Vote, window->fragment_count);
    int32_t count = 0;
    for (int32_t fragment = 0; fragment < window->fragment_count; fragment++) {
        const Read *read = reads[fragment];
        if (!read) continue;
        int32_t offset = offset_at(read, span.start), from_end = MAX(0, MIN(offset, read->length - 1 - offset));
        int allele = add_fragment(explanation, alleles, fragment, site);
        votes[count++] = (Vote){allele, from_end, read->mapq, read->is_reverse};
    }
    annotate(votes, count, site);
}

Site **add_sites(Arena *arena, const Explanation *explanation, Arena *results, Site **last) {
    const Haplotype *haplotypes = explanation->haplotypes;
    Span core = explanation->window->core;
    EventSet called = haplotypes[explanation->best.first].events | haplotypes[explanation->best.second].events;
    while (called) {
        Locus locus = take_locus(explanation, &called);
        Site *site = NEW(results, Site, 1);
        if (!spell_alleles(results, explanation, &locus, site)) continue;
        if (site->start < core.start || site->start >= core.end) continue;
        int alleles[MAX_HAPLOTYPES];
        for (int32_t i = 0; i < explanation->count; i++) alleles[i] = allele_of(&locus, &haplotypes[i]);
        weigh_genotype(explanation, alleles, site);
        weigh_reads(arena, explanation, alleles, locus.span, site);
        *last = site;
        last = &site->next;
    }
    return last;
}

#include "locus.h"

static int find_allele(const Locus *locus, EventSet events) {
    for (int allele = 0; allele < locus->allele_count; allele++)
        if ((events & locus->touching) == locus->alleles[allele]) return allele;
    return OTHER_ALLELE;
}

/* Those of the commonest haplotypes, in the order of their events. */
static void choose_alleles(const Explanation *explanation, Locus *locus) {
    for (int32_t i = 0; i < explanation->chosen_count && locus->allele_count < MAX_ALLELES; i++) {
        EventSet events = explanation->haplotypes[explanation->chosen[i]].events & locus->touching;
        if (find_allele(locus, events) != OTHER_ALLELE) continue;
        int place = locus->allele_count++;
        for (; locus->alleles[place - 1] > events; place--) locus->alleles[place] = locus->alleles[place - 1];
        locus->alleles[place] = events;
    }
    for (int32_t i = 0; i < explanation->count; i++)
        locus->allele_of[i] = find_allele(locus, explanation->haplotypes[i].events);
}

Locus take_locus(const Explanation *explanation, EventSet *called) {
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
    choose_alleles(explanation, &locus);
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

bool spell_alleles(Arena *results, const Explanation *explanation, const Locus *locus, const bool *is_listed,
                   Site *site) {
    site->start = locus->span.start;
    for (int allele = 0; allele < locus->allele_count; allele++) {
        if (!is_listed[allele]) continue;
        int32_t capacity = locus->span.end - locus->span.start;
        FOR_EACH_EVENT(event, locus->alleles[allele]) capacity += explanation->candidates->events[event]->inserted;
        uint8_t *bases = NEW(results, uint8_t, capacity);
        int32_t length = spell(explanation, locus->alleles[allele], locus->span, bases, capacity);
        for (int other = 0; other < site->allele_count; other++)
            if (length == site->allele_lengths[other] && !memcmp(bases, site->alleles[other], length)) return false;
        site->alleles[site->allele_count] = bases;
        site->allele_lengths[site->allele_count++] = length;
    }
    while (all_alleles_share(site, true))
        for (int allele = 0; allele < site->allele_count; allele++) site->allele_lengths[allele]--;
    for (; all_alleles_share(site, false); site->start++)
        for (int allele = 0; allele < site->allele_count; allele++)
            site->alleles[allele]++, site->allele_lengths[allele]--;
    return true;
}

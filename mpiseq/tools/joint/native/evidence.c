#include "evidence.h"

#include <string.h>

#include "genotypes.h"

enum { UNKNOWN = UINT8_MAX, ARTEFACT_ODDS = 10 };

static bool deletes(const Event *event, int64_t place) {
    return covers(event->change, place) && event->allele->fate == KEPT;
}

static bool starts_at(const Entry *entry, int64_t place) {
    for (int32_t i = 0; i < entry->event_count; i++)
        if (entry->events[i].change.start == place) return true;
    return entry->line->start == place;
}

static bool calls_deletion(const Entry *entry, int64_t place) {
    for (const Event *event = entry->events; event < entry->events + entry->event_count; event++)
        if (deletes(event, place) && copies_in(entry->line, event->own_allele)) return true;
    return false;
}

static bool is_star(Text allele) { return allele.length && allele.start[0] == '*'; }

static bool has_star(const Line *line) {
    for (int allele = 1; allele < line->allele_count; allele++)
        if (is_star(allele_of(line, allele))) return true;
    return false;
}

static void add_entry(Call *call, const Entry *entry) {
    if (!call->entry_count) call->ploidy = entry->line->ploidy;
    if (call->entry_count < MAX_OVERLAPS && call->ploidy == entry->line->ploidy)
        call->entries[call->entry_count++] = entry;
}

bool find_records(Track *track, int64_t place, Call *call) {
    while (track->entry < track->entries_end && track->entry->end <= place) track->entry++;
    while (track->block < track->blocks_end && track->block->start + track->block->length <= place) track->block++;
    call->entry_count = call->ploidy = 0, call->block = NULL;
    const Entry *last = track->entry, *beneath = NULL;
    bool is_deleted = false, knows_deletions = false;
    for (; last < track->entries_end && last->start <= place; last++) {
        if (last->line->start <= place && place < last->end) beneath = last;
        if (!starts_at(last, place)) continue;
        add_entry(call, last);
        knows_deletions |= has_star(last->line);
    }
    for (const Entry *entry = track->entry; entry < last; entry++) {
        if (!calls_deletion(entry, place)) continue;
        is_deleted = true;
        if (!knows_deletions && !starts_at(entry, place)) add_entry(call, entry);
    }
    if (call->entry_count) return is_deleted;
    if (track->block < track->blocks_end && track->block->start <= place)
        call->block = track->block, call->ploidy = track->block->ploidy;
    else if (beneath)
        add_entry(call, beneath);
    return false;
}

/* Between a line's alleles and the site's. */
typedef struct {
    uint8_t to_site[MAX_LINE_ALLELES], to_line[MAX_ALLELES];
    uint8_t other; /* the line's <NON_REF> */
    uint64_t changed; /* a bit for each of the line's alleles that changes the site's first base, or starts there */
} Match;

/* An allele that the site lacks counts as the reference if it was called, and else not at all. */
static uint8_t match_event(const Site *site, const Event *event) {
    if (deletes(event, site->start) && site->has_deleted) return site->allele_count - 1;
    if (event->change.start != site->start) return 0;
    for (int allele = 1; allele < spelt_alleles(site); allele++)
        if (site->alleles[allele] == event->allele) return allele;
    return copies_in(event->line, event->own_allele) ? 0 : UNKNOWN;
}

static void match_alleles(const Site *site, const Entry *entry, Match *match) {
    const Line *line = entry->line;
    memset(match->to_site, 0, sizeof match->to_site);
    memset(match->to_line, UNKNOWN, sizeof match->to_line);
    match->other = UNKNOWN, match->changed = 0;
    for (const Event *event = entry->events; event < entry->events + entry->event_count; event++) {
        if (event->change.start != site->start && !covers(event->change, site->start)) continue;
        match->changed |= (uint64_t)1 << event->own_allele;
        if (!match->to_site[event->own_allele]) match->to_site[event->own_allele] = match_event(site, event);
    }
    for (int own = line->allele_count - 1; own >= 0; own--) {
        Text allele = allele_of(line, own);
        if (!allele.length) match->other = own, match->to_site[own] = UNKNOWN;
        match->changed |= (uint64_t)is_star(allele) << own;
        if (is_star(allele) && site->has_deleted) match->to_site[own] = site->allele_count - 1;
        if (match->to_site[own] != UNKNOWN) match->to_line[match->to_site[own]] = own;
    }
}

/* Where the site cannot tell two of the line's alleles apart, the first stands for both, at the lower cost. */
static const int32_t *merged_costs(const Line *line, const Match *match, int32_t *scratch) {
    uint8_t stand_ins[MAX_LINE_ALLELES], genotype[MAX_PLOIDY] = {0};
    bool has_twins = false;
    for (int own = 0; own < line->allele_count; own++) {
        stand_ins[own] = match->to_site[own] == UNKNOWN ? own : match->to_line[match->to_site[own]];
        has_twins |= stand_ins[own] != own;
    }
    if (!has_twins) return costs_of(line);
    memcpy(scratch, costs_of(line), line->genotype_count * sizeof *scratch);
    for (int32_t i = 0; i < line->genotype_count; i++, next_genotype(genotype, line->ploidy)) {
        int32_t *merged = &scratch[number_of(genotype, line->ploidy, stand_ins)];
        *merged = MIN(*merged, costs_of(line)[i]);
    }
    return scratch;
}

/* A filtered site has the genotypes that its reads give. */
static bool is_believed(const Site *site, const Line *line) { return line->verdict <= PASSED || site->is_suspect; }

/* An allele that the line lacks is its <NON_REF>, or its reference if another of the sample's lines `knows` it. */
static void add_costs(const Site *site, const Line *line, const Match *match, uint32_t known, Call *call,
                      int32_t *scratch) {
    const Genotypes *genotypes = site->genotypes[call->ploidy];
    const int32_t *costs = merged_costs(line, match, scratch);
    uint8_t to_line[MAX_ALLELES];
    int32_t worst = 0;
    for (int allele = 0; allele < site->allele_count; allele++)
        to_line[allele] = match->to_line[allele] != UNKNOWN ? match->to_line[allele]
                          : known >> allele & 1             ? 0
                                                            : match->other;
    if (match->other == UNKNOWN)
        for (int32_t i = 0; i < line->genotype_count; i++) worst = MAX(worst, costs_of(line)[i]);
    for (int32_t i = 0; i < genotypes->count; i++) {
        bool is_priced = true;
        for (int copy = 0; copy < call->ploidy; copy++) is_priced &= to_line[genotypes->alleles[i][copy]] != UNKNOWN;
        call->costs[i] += is_priced ? costs[number_of(genotypes->alleles[i], call->ploidy, to_line)] : worst;
    }
    int32_t doubt = line->prior + (line->verdict == DOUBTED ? -ARTEFACT_ODDS : line->artefact_quality);
    call->doubted_cost += is_believed(site, line) ? costs[0] : MIN(costs[0], MAX(0, doubt));
}

static void add_depths(const Line *line, const Match *match, bool is_first, Call *call) {
    int32_t of_reference = 0;
    for (int own = 0; own < line->allele_count; own++) {
        if (!match->to_site[own])
            of_reference += match->changed >> own & 1 ? 0 : depths_of(line)[own];
        else if (match->to_site[own] != UNKNOWN)
            call->depths[match->to_site[own]] += depths_of(line)[own];
    }
    call->depths[0] = is_first ? of_reference : MIN(call->depths[0], of_reference);
    call->depth = MAX(call->depth, line->depth);
}

static void note_own_call(const Site *site, const Line *line, const Match *match, Call *call) {
    for (int copy = 0; copy < line->ploidy && line->is_called; copy++) {
        int allele = match->to_site[genotype_of(line)[copy]];
        if (!allele || allele == UNKNOWN) continue;
        call->artefact_quality = MIN(call->artefact_quality, line->artefact_quality);
        call->is_doubted |= line->verdict == DOUBTED;
        if (!is_believed(site, line)) continue;
        call->vouched |= 1u << allele;
        call->prior = MIN(call->prior, line->prior);
    }
}

/* The changes of one allele lie on one chromosome, so they get a phase set if they had none. */
static void note_phase(const Entry *entry, const Match *match, int64_t origin, Call *call) {
    const Line *line = entry->line;
    bool is_mixed = line->ploidy == 2 && genotype_of(line)[0] != genotype_of(line)[1];
    call->is_phased = line->is_phased || (entry->is_split && is_mixed);
    call->phase_set = line->is_phased ? line->phase_set : line->start - origin + 1;
    for (int copy = 0; copy < line->ploidy; copy++) {
        call->own_alleles[copy] = match->to_site[genotype_of(line)[copy]];
        call->is_phased &= call->own_alleles[copy] != UNKNOWN;
    }
}

static void weigh_lines(const Site *site, Call *call, int32_t *scratch) {
    Match matches[MAX_OVERLAPS];
    uint32_t known = 0;
    for (int i = 0; i < call->entry_count; i++) {
        match_alleles(site, call->entries[i], &matches[i]);
        for (int allele = 0; allele < site->allele_count; allele++)
            known |= (uint32_t)(matches[i].to_line[allele] != UNKNOWN) << allele;
    }
    for (int i = 0; i < call->entry_count; i++) {
        const Line *line = call->entries[i]->line;
        call->is_called |= line->is_called;
        if (line->genotype_count) add_costs(site, line, &matches[i], known, call, scratch);
        add_depths(line, &matches[i], !i, call);
        note_own_call(site, line, &matches[i], call);
    }
    note_phase(call->entries[0], &matches[0], site->origin, call);
}

void weigh_records(const Site *site, Call *call, int32_t *scratch) {
    const Genotypes *genotypes = site->genotypes[call->ploidy];
    const Block *block = call->block;
    call->is_called = call->is_phased = call->is_doubted = false;
    call->depth = call->doubted_cost = call->vouched = 0;
    call->prior = call->artefact_quality = NO_DOUBT;
    memset(call->depths, 0, site->allele_count * sizeof *call->depths);
    memset(call->costs, 0, genotypes->count * sizeof *call->costs);
    if (block) {
        call->is_called = block->is_called && block->all_copies;
        call->depth = call->depths[0] = block->depth;
        for (int32_t i = 1; i < genotypes->count && call->is_called; i++) {
            int copies = genotypes->alt_copies[i];
            call->costs[i] = copies == call->ploidy
                                 ? block->all_copies
                                 : MIN(copies * block->one_copy, MAX(block->one_copy, block->all_copies));
        }
    } else if (call->entry_count) {
        weigh_lines(site, call, scratch);
        int32_t least = INT32_MAX, most = 0;
        for (int32_t i = 0; i < genotypes->count; i++)
            least = MIN(least, call->costs[i]), most = MAX(most, call->costs[i]);
        for (int32_t i = 0; i < genotypes->count; i++) call->costs[i] -= least;
        call->doubted_cost = MAX(0, call->doubted_cost - least);
        call->is_called &= most > least;
    }
}

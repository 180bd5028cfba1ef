#include "genotyping.h"

#include "annotations.h"
#include "artefacts.h"
#include "genotypes.h"

enum {
    /* Of a minor allele having its share and no other. */
    SHARE_PRIOR = PHRED(5),
    /* Unlike a genotype's alleles, minor ones have no line unless they are this sure. */
    MIN_MINOR_QUALITY = PHRED(20),
};

/* What is held of a locus so far. */
typedef struct {
    const Explanation *explanation;
    Locus locus;
    Evidence evidence;
    Genotypes genotypes;
    Genotype *genotype;
    Shares shares;               /* the genotype's, or with a minimum fraction those that fit best */
    bool is_listed[MAX_ALLELES]; /* The reference always is. */
    bool is_minor[MAX_ALLELES];  /* listed for its share, whatever the genotype */
    int32_t unlisted_costs;      /* of the genotypes with an allele that the locus lacks */
} Verdict;

static int32_t prior_of_minor(const Verdict *verdict, int allele) {
    return prior_of(verdict->explanation->candidates, verdict->locus.alleles[allele]) + SHARE_PRIOR;
}

static int count_listed(const Verdict *verdict) {
    int count = 0;
    for (int allele = 0; allele < MAX_ALLELES; allele++) count += verdict->is_listed[allele];
    return count;
}

/* Marks the alleles that surely have the minimum fraction. Returns the cost of the surest being absent. */
static int32_t find_minor_alleles(Verdict *verdict) {
    const Evidence *evidence = &verdict->evidence;
    for (int allele = 0; allele < evidence->allele_count; allele++)
        verdict->shares.of[allele] = 1.0 / evidence->allele_count;
    Shares shares = verdict->shares = fit_shares(evidence, verdict->shares);
    int32_t cost = cost_given(evidence, shares), surest = 0;
    for (int allele = 1; allele < evidence->allele_count; allele++) {
        Shares others = fit_shares(evidence, with_share(shares, allele, 0));
        int32_t quality = cost_given(evidence, others) - cost - prior_of_minor(verdict, allele);
        verdict->is_minor[allele] =
            shares.of[allele] >= verdict->explanation->goal.min_fraction && quality >= MIN_MINOR_QUALITY;
        if (verdict->is_minor[allele]) surest = MAX(surest, quality);
    }
    return surest;
}

static int32_t cost_of_others(const Verdict *verdict) {
    int32_t cost = verdict->unlisted_costs;
    for (int32_t i = 0; i < verdict->genotypes.count; i++)
        if (&verdict->genotypes.each[i] != verdict->genotype) cost = either(cost, verdict->genotypes.each[i].cost);
    return cost;
}

static void choose_genotype(Verdict *verdict, Site *site) {
    const Explanation *explanation = verdict->explanation;
    const Locus *locus = &verdict->locus;
    Genotypes *genotypes = &verdict->genotypes;
    if (explanation->goal.min_fraction) site->quality = find_minor_alleles(verdict);
    if (is_mixture(explanation->goal)) {
        weigh_by_evidence(explanation, locus, &verdict->evidence, verdict->is_minor, genotypes);
        verdict->genotype = best_genotype(genotypes, (bool[MAX_ALLELES]){true, true, true, true});
    } else {
        weigh_by_pairs(explanation, locus, genotypes);
        /* Not each site's own best, as the sites of a window must add up to two haplotypes. */
        verdict->genotype = genotype_of_pair(locus, genotypes, explanation->chosen[0], explanation->chosen[1]);
        for (const Pair *pair = explanation->pairs; pair < explanation->pairs + explanation->pair_count; pair++)
            if (!genotype_of_pair(locus, genotypes, pair->first, pair->second))
                verdict->unlisted_costs = either(verdict->unlisted_costs, pair->cost);
    }
    int32_t all = either(verdict->genotype->cost, cost_of_others(verdict));
    if (!site->quality) site->quality = MAX(0, genotypes->each[0].cost - all);
    if (!explanation->goal.min_fraction) verdict->shares = shares_of(genotypes, verdict->genotype);
    for (int allele = 1; allele < locus->allele_count; allele++) {
        verdict->is_listed[allele] = verdict->is_minor[allele] || verdict->genotype->copies[allele];
        if (!verdict->is_listed[allele]) verdict->shares = with_share(verdict->shares, allele, 0);
    }
}

/* How much more the whole window says for the genotype against a rival than the locus's own fragments do. */
static int32_t gain_from_linkage(const Verdict *verdict, const Genotype *rival) {
    int32_t own = cost_given(&verdict->evidence, shares_of(&verdict->genotypes, rival)) -
                  cost_given(&verdict->evidence, shares_of(&verdict->genotypes, verdict->genotype));
    return rival->likelihood - verdict->genotype->likelihood - own;
}

/* `rival` is the best genotype without the allele. */
static Doubt doubt_of(Arena *arena, const Verdict *verdict, int allele, const Genotype *rival) {
    const Rates *rates = verdict->explanation->window->pile->rates;
    if (allele ? verdict->is_minor[allele] : verdict->explanation->goal.min_fraction > 0)
        return doubt_allele(arena, &verdict->evidence, rates, verdict->shares, allele, prior_of_minor(verdict, allele));
    Shares shares = with_share(verdict->shares, allele, shares_of(&verdict->genotypes, verdict->genotype).of[allele]);
    Doubt doubt =
        doubt_allele(arena, &verdict->evidence, rates, shares, allele, verdict->genotype->prior - rival->prior);
    /* False alleles come in linked clusters too, so linkage speaks only for the reference. */
    if (!allele) doubt.cost += MAX(0, gain_from_linkage(verdict, rival));
    return doubt;
}

/* The rival may be right, with an artefact. That lowers GQ, and if it is likelier, the rival takes over, in PL too. */
static void credit_rival(Verdict *verdict, Genotype *rival, Doubt doubt) {
    int32_t gain = rival->cost - either(rival->cost, verdict->genotype->cost + doubt.cost);
    rival->cost -= gain;
    if (doubt.cost >= 0) return;
    rival->likelihood -= gain;
    verdict->genotype = rival;
}

/* An allele that is likelier an artefact goes. If it is the only ALT, it stays, and the site is filtered. */
static void test_allele(Arena *arena, Verdict *verdict, int allele, Site *site) {
    bool is_other[MAX_ALLELES], is_only_alt = allele && count_listed(verdict) == 2;
    for (int other = 0; other < MAX_ALLELES; other++) is_other[other] = verdict->is_listed[other] && other != allele;
    Genotype *rival = best_genotype(&verdict->genotypes, is_other);
    Doubt doubt = doubt_of(arena, verdict, allele, rival);
    bool is_artefact = doubt.cost < 0;
    if (allele && (is_only_alt || !is_artefact))
        site->artefact_quality = MIN(site->artefact_quality, doubt.cost - either(doubt.cost, 0));
    if (is_artefact && is_only_alt) {
        site->artefact = doubt.likeliest;
        return;
    }
    if (verdict->genotype->copies[allele]) credit_rival(verdict, rival, doubt);
    if (is_artefact) {
        verdict->is_listed[allele] = !allele;
        verdict->shares = with_share(verdict->shares, allele, 0);
    }
}

/* Each allele that has another beside it: the ALT alleles from the rarest, and then the reference. */
static void test_alleles(Arena *arena, Verdict *verdict, Site *site) {
    Shares seen = fit_shares(&verdict->evidence, verdict->shares);
    int order[MAX_ALLELES], count = 0;
    for (int allele = 1; allele < MAX_ALLELES; allele++) {
        if (!verdict->is_listed[allele]) continue;
        int place = count++;
        for (; place && seen.of[order[place - 1]] > seen.of[allele]; place--) order[place] = order[place - 1];
        order[place] = allele;
    }
    site->artefact_quality = IMPOSSIBLE;
    /* Without the reference, the commonest ALT is what the others are tested against. */
    bool has_reference = verdict->shares.of[0] > 0;
    for (int i = 0; i < count - !has_reference; i++) test_allele(arena, verdict, order[i], site);
    if (verdict->shares.of[0] > 0 && !site->artefact) test_allele(arena, verdict, 0, site);
}

/* The evidence is that of the listed alleles by now. */
static void write_likelihoods(Arena *arena, const Verdict *verdict, Arena *results, Site *site) {
    const Genotypes *known = &verdict->genotypes;
    Genotypes listed = list_genotypes(arena, known->ploidy, site->allele_count + 1);
    site->likelihoods = NEW(results, int32_t, listed.count);
    int32_t called_cost = 0;
    for (const Genotype *genotype = known->each; genotype < known->each + known->count; genotype++) {
        if (!has_only(genotype, verdict->is_listed)) continue;
        if (genotype == verdict->genotype)
            called_cost = cost_given(&verdict->evidence, shares_of(&listed, &listed.each[site->likelihood_count]));
        site->likelihoods[site->likelihood_count++] = genotype->likelihood;
    }
    while (site->likelihood_count < listed.count) {
        int32_t cost = cost_given(&verdict->evidence, shares_of(&listed, &listed.each[site->likelihood_count]));
        site->likelihoods[site->likelihood_count++] = verdict->genotype->likelihood + MAX(0, cost - called_cost);
    }
}

static void write_leanings(const Evidence *evidence, Arena *results, Site *site) {
    site->leanings = NEW(results, Leaning, evidence->count);
    for (const Observation *seen = evidence->observations; seen < evidence->observations + evidence->count; seen++) {
        int32_t leaning = seen->costs[site->genotype[0]] - seen->costs[site->genotype[1]];
        if (leaning) site->leanings[site->leaning_count++] = (Leaning){seen->read->molecule, leaning};
    }
}

static void write_site(Arena *arena, Verdict *verdict, Arena *results, Site *site) {
    int32_t others = cost_of_others(verdict), copies = 0;
    site->genotype_quality = MAX(0, others - either(others, verdict->genotype->cost));
    for (int allele = 0, number = 0; allele < MAX_ALLELES; number += verdict->is_listed[allele++]) {
        if (verdict->is_listed[allele]) site->shares[number] = verdict->shares.of[allele];
        for (int copy = 0; copy < verdict->genotype->copies[allele]; copy++) site->genotype[copies++] = number;
    }
    list_alleles(&verdict->evidence, verdict->is_listed);
    write_likelihoods(arena, verdict, results, site);
    annotate(arena, &verdict->evidence, site);
    if (copies == 2 && site->genotype[0] != site->genotype[1]) write_leanings(&verdict->evidence, results, site);
}

Site **add_sites(Arena *arena, const Explanation *explanation, Arena *results, Site **last) {
    Span core = explanation->window->core;
    EventSet called = 0;
    for (int32_t i = 0; i < explanation->chosen_count; i++)
        called |= explanation->haplotypes[explanation->chosen[i]].events;
    while (called) {
        Verdict verdict = {explanation, take_locus(explanation, &called), .is_listed = {true},
                           .unlisted_costs = IMPOSSIBLE};
        if (verdict.locus.allele_count < 2) continue;
        verdict.evidence = gather_evidence(arena, explanation, &verdict.locus);
        verdict.genotypes = list_genotypes(arena, explanation->goal.ploidy, verdict.locus.allele_count);
        Site *site = NEW(results, Site, 1);
        choose_genotype(&verdict, site);
        if (count_listed(&verdict) < 2) continue;
        test_alleles(arena, &verdict, site);
        if (!spell_alleles(results, explanation, &verdict.locus, verdict.is_listed, site)) continue;
        if (site->start < core.start || site->start >= core.end) continue;
        write_site(arena, &verdict, results, site);
        *last = site;
        last = &site->next;
    }
    return last;
}

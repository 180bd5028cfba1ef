#include "genotyping.h"

#include <math.h>
#include <string.h>

#include "genotypes.h"

enum {
    MAX_ROUNDS = 25,
    /* No prior outweighs this. */
    SETTLED = 60,
};

/* So that a rare allele's homozygote, as from related parents, needs no more proof than ten reads give. */
static const double INBREEDING = 0.01;
static const double PSEUDOCOUNT = 1, CONVERGED = 0.01;
/* A tie goes to the first genotype, whatever the order in which the samples were summed. */
static const double ABOVE_ROUNDING = 1 + 1e-9;

double cost_chances[HIGHEST_COST + 1];

void prepare_chances(void) {
    for (int cost = 0; cost <= HIGHEST_COST; cost++) cost_chances[cost] = pow(10, cost / -10.0);
}

Genotypes *tabulate_genotypes(Arena *arena, int ploidy) {
    Genotypes *genotypes = NEW(arena, Genotypes, 1);
    uint8_t alleles[MAX_PLOIDY] = {0};
    for (int32_t i = 0; i < MAX_GENOTYPES && alleles[ploidy - 1] < MAX_ALLELES; i++, next_genotype(alleles, ploidy)) {
        memcpy(genotypes->alleles[i], alleles, ploidy);
        genotypes->orders[i] = 1;
        for (int copy = 0, alike = 0; copy < ploidy; copy++) {
            alike = copy && alleles[copy] == alleles[copy - 1] ? alike + 1 : 1;
            genotypes->orders[i] *= (copy + 1.0) / alike;
            genotypes->alt_copies[i] += alleles[copy] > 0;
        }
    }
    return genotypes;
}

static void find_priors(const Genotypes *genotypes, int ploidy, const double *frequencies, double *priors) {
    for (int32_t i = 0; i < genotypes->count; i++) {
        const uint8_t *alleles = genotypes->alleles[i];
        priors[i] = (1 - INBREEDING) * genotypes->orders[i];
        for (int copy = 0; copy < ploidy; copy++) priors[i] *= frequencies[alleles[copy]];
        if (alleles[0] == alleles[ploidy - 1]) priors[i] += INBREEDING * frequencies[alleles[0]];
    }
}

static void to_frequencies(const double *copies, int allele_count, double *frequencies) {
    double all = 0;
    for (int allele = 0; allele < allele_count; allele++) all += copies[allele];
    for (int allele = 0; allele < allele_count; allele++) frequencies[allele] = copies[allele] / all;
}

static void set_priors(Site *site, const double *copies) {
    double frequencies[MAX_ALLELES];
    to_frequencies(copies, site->allele_count, frequencies);
    for (int ploidy = 1; ploidy <= MAX_PLOIDY; ploidy++)
        if (site->genotypes[ploidy])
            find_priors(site->genotypes[ploidy], ploidy, frequencies, site->genotypes[ploidy]->priors);
}

static inline int32_t cost_with_doubt(const Call *call, int32_t genotype) {
    return genotype ? call->costs[genotype] : call->doubted_cost;
}

/* By the reads alone. Its quality is its lead on the next. */
static void take_likeliest(const Genotypes *genotypes, Call *call) {
    int32_t least = INT32_MAX, next = INT32_MAX;
    for (int32_t i = 0; i < genotypes->count; i++) {
        int32_t cost = cost_with_doubt(call, i);
        next = MIN(next, MAX(least, cost));
        if (cost < least) least = cost, call->genotype = i;
    }
    call->quality = next - least;
}

static void add_expected_copies(const Genotypes *genotypes, const Call *call, double *copies) {
    double chances[MAX_GENOTYPES], all = 0;
    for (int32_t i = 0; i < genotypes->count; i++)
        all += chances[i] = genotypes->priors[i] * chance_of(cost_with_doubt(call, i));
    double scale = 1 / all;
    for (int32_t i = 0; i < genotypes->count; i++)
        for (int copy = 0; copy < call->ploidy; copy++) copies[genotypes->alleles[i][copy]] += chances[i] * scale;
}

/* By expectation and maximisation, from the likeliest genotypes. It leaves the priors set. */
static void estimate_copies(Site *site, double *copies) {
    double settled[MAX_ALLELES];
    Call *calls_end = site->calls + site->sample_count;
    for (int allele = 0; allele < site->allele_count; allele++) copies[allele] = settled[allele] = PSEUDOCOUNT;
    for (Call *call = site->calls; call < calls_end; call++) {
        if (!call->is_called) continue;
        take_likeliest(site->genotypes[call->ploidy], call);
        for (int copy = 0; copy < call->ploidy; copy++) {
            copies[alleles_of(site, call)[copy]]++;
            settled[alleles_of(site, call)[copy]] += call->quality >= SETTLED;
        }
    }
    double moved = INFINITY;
    for (int round = 0; set_priors(site, copies), round < MAX_ROUNDS && moved > CONVERGED; round++) {
        double next[MAX_ALLELES];
        memcpy(next, settled, site->allele_count * sizeof *next);
        for (const Call *call = site->calls; call < calls_end; call++)
            if (call->is_called && call->quality < SETTLED)
                add_expected_copies(site->genotypes[call->ploidy], call, next);
        moved = 0;
        for (int allele = 0; allele < site->allele_count; allele++) {
            moved = fmax(moved, fabs(next[allele] / copies[allele] - 1));
            copies[allele] = next[allele];
        }
    }
}

/* An allele that the sample's own caller passed is never rarer than that caller took it to be. */
static const double *priors_for(const Site *site, const Call *call, const double *copies, double *own_priors) {
    const Genotypes *genotypes = site->genotypes[call->ploidy];
    if (!call->vouched) return genotypes->priors;
    double raised[MAX_ALLELES], frequencies[MAX_ALLELES], fewest = copies[0] * chance_of(call->prior) / call->ploidy;
    for (int allele = 0; allele < site->allele_count; allele++)
        raised[allele] = call->vouched >> allele & 1 ? fmax(copies[allele], fewest) : copies[allele];
    to_frequencies(raised, site->allele_count, frequencies);
    find_priors(genotypes, call->ploidy, frequencies, own_priors);
    return own_priors;
}

static void take_most_probable(const Genotypes *genotypes, const double *priors, Call *call) {
    double best = 0, others = 0;
    for (int32_t i = 0; i < genotypes->count; i++) {
        double chance = priors[i] * chance_of(cost_with_doubt(call, i));
        others += MIN(chance, best);
        if (chance > best * ABOVE_ROUNDING) best = chance, call->genotype = i;
    }
    /* AQ holds at the caller's prior. A cohort in which the genotype is commoner raises it. */
    if (call->vouched && call->genotype)
        others += best * chance_of(call->artefact_quality) *
                  fmin(1, chance_of(call->prior) * priors[0] / priors[call->genotype]);
    call->quality = best * chance_of(MAX_QUALITY) > others ? MAX_QUALITY : lround(10 * log10(1 + best / others));
    /* Its reads may all show the allele, so it is not known to have the reference either. */
    if (call->is_doubted && !call->genotype) call->is_called = false;
}

void genotype_site(Site *site) {
    double copies[MAX_ALLELES], own_priors[MAX_GENOTYPES];
    uint8_t unchanged[MAX_ALLELES];
    estimate_copies(site, copies);
    for (int allele = 0; allele < site->allele_count; allele++) site->copies[allele] = 0, unchanged[allele] = allele;
    site->all_copies = 0;
    for (Call *call = site->calls; call < site->calls + site->sample_count; call++) {
        if (!call->is_called) continue;
        take_most_probable(site->genotypes[call->ploidy], priors_for(site, call, copies, own_priors), call);
        if (!call->is_called) continue;
        for (int copy = 0; copy < call->ploidy; copy++) site->copies[alleles_of(site, call)[copy]]++;
        site->all_copies += call->ploidy;
        call->is_phased = call->is_phased && number_of(call->own_alleles, call->ploidy, unchanged) == call->genotype;
    }
}

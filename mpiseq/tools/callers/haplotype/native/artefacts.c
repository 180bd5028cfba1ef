#include "artefacts.h"

enum {
    /* The cost of a place erring more than usual. It rises by half as much again as the rate does. */
    HOT_SPOT = PHRED(5),
    /* The further cost of its being so in one kind of read alone. */
    ONE_KIND = PHRED(5),
    /* Reads from elsewhere are as common as if they had this base quality. */
    STRAY_ERROR = PHRED(30),
    MAX_DEPTH_GAIN = PHRED(10),
    /* An allele that is rarer than a SNP is rarer as an artefact too. */
    MAX_PRIOR = PHRED(36),
    /* Of a real allele having a third fewer reads than it should, as capture and mapping favour the reference. */
    SKEW = PHRED(10),
    READ_END = 10,
    DIRTY = PHRED(35), MARGIN = PHRED(16),
};

/* The shares of the affected reads that may show an artefact. */
static const double RATES[] = {0.75, 0.5, 0.25, 0.125, 0.0625, 0.03125, 0.015625, 0.0078125, 0.00390625};
static const double HIGHEST_IN_ALL_READS = 0.25;
static const double DEPTH_DEVIATION = 0.25;

/* One fragment, in the terms of one allele. */
typedef struct {
    double with, without; /* its chances if it has the allele, and if it has one of the others */
    unsigned affected_by; /* a bit for each Artefact */
} Witness;

static unsigned possible_artefacts(const Observation *observation) {
    unsigned strand = observation->has_both_mates ? 0 : observation->read->is_reverse ? 1 << REVERSE_STRAND : 1 << FORWARD_STRAND;
    return 1 << ALL_READS | strand | (observation->from_end < READ_END) << READ_ENDS | observation->is_stray << STRAY_READS;
}

static int32_t cost_at_rate(const Witness *witnesses, int32_t count, Artefact artefact, double rate) {
    Product product = CERTAIN;
    for (const Witness *witness = witnesses; witness < witnesses + count; witness++) {
        double own_rate = rate * (witness->affected_by >> artefact & 1);
        multiply(&product, own_rate * witness->with + (1 - own_rate) * witness->without);
    }
    return cost_of_product(product);
}

/* Reads from elsewhere add to the depth: how much better it fits that around without them. */
static int32_t depth_gain(const Evidence *evidence, double share) {
    double with = (evidence->excess_depth - 1) / DEPTH_DEVIATION;
    double without = (evidence->excess_depth * (1 - share) - 1) / DEPTH_DEVIATION;
    return MAX(0, MIN(MAX_DEPTH_GAIN, PHRED(10 * (with * with - without * without) / 2 / log(10))));
}

Doubt doubt_allele(Arena *arena, const Evidence *evidence, const Rates *rates, Shares shares, int allele, int32_t prior) {
    Witness *witnesses = NEW(arena, Witness, evidence->count);
    Shares others = with_share(shares, allele, 0);
    int32_t count = evidence->count, supporters = 0, support = 0;
    for (int32_t i = 0; i < count; i++) {
        const Observation *observation = &evidence->observations[i];
        Witness witness = {chances[observation->costs[allele]], chance_given(observation, &others), possible_artefacts(observation)};
        witnesses[i] = witness;
        if (witness.with < 2 * witness.without) continue;
        supporters++;
        support += MIN(cost_of(witness.without / witness.with), rates->mismatch_costs[BEST_QUALITY]);
    }
    /* The cost of the usual error that gives this allele. It is low for weak bases and for slips. */
    int32_t error = support / MAX(1, supporters);
    prior = MAX(0, MIN(prior, MAX_PRIOR));
    int32_t cleanness = MAX(0, rates->mismatch_costs[BEST_QUALITY] - DIRTY);
    int32_t real = prior +
                   either(cost_at_rate(witnesses, count, ALL_READS, shares.of[allele]),
                          cost_at_rate(witnesses, count, ALL_READS, shares.of[allele] * 2 / 3) + SKEW);

    Doubt doubt = {ALL_READS, IMPOSSIBLE};
    int32_t lowest = IMPOSSIBLE;
    for (Artefact artefact = ALL_READS; artefact < ARTEFACT_KINDS; artefact++) {
        int32_t usual = artefact == STRAY_READS ? MIN(error, STRAY_ERROR) : error, cost = IMPOSSIBLE;
        for (const double *rate = RATES; rate < RATES + sizeof RATES / sizeof *RATES; rate++) {
            if (artefact == ALL_READS && *rate > HIGHEST_IN_ALL_READS) continue;
            int32_t rise = MAX(0, usual - cost_of(*rate));
            int32_t own = MAX(HOT_SPOT + rise * 3 / 2 + ONE_KIND * (artefact != ALL_READS), prior + cleanness + MARGIN - cost_of(*rate) * 4 / 3);
            cost = either(cost, own + cost_at_rate(witnesses, count, artefact, *rate));
        }
        if (artefact == ALL_READS || artefact == STRAY_READS) cost -= depth_gain(evidence, (double)supporters / MAX(1, count));
        if (cost < lowest) lowest = cost, doubt.likeliest = artefact;
        doubt.cost = either(doubt.cost, cost - real);
    }
    return doubt;
}

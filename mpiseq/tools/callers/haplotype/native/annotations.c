#define _DEFAULT_SOURCE /* lgamma_r */
#include "annotations.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    int32_t allele, from_end, mapq;
} Vote;

static double log_factorial(int32_t n) {
    int sign;
    return lgamma_r(n + 1.0, &sign);
}

/* The Phred-scaled, two-sided p of Fisher's exact test. */
static double fisher_strand(const int32_t table[2][2]) {
    int32_t first_row = table[0][0] + table[0][1], second_row = table[1][0] + table[1][1];
    int32_t forward = table[0][0] + table[1][0], all = first_row + second_row;
    double log_observed = log_factorial(first_row) + log_factorial(second_row) + log_factorial(forward) +
                          log_factorial(all - forward) - log_factorial(all);
    for (int i = 0; i < 4; i++) log_observed -= log_factorial(table[i / 2][i % 2]);

    /* The tables that are no likelier than the observed one, each as a multiple of its probability. */
    double sum = 1;
    for (int column = 0; column < 2; column++) {
        double a = table[0][column], b = table[0][!column], c = table[1][column], d = table[1][!column];
        for (double log_ratio = 0; b > 0 && c > 0; a++, b--, c--, d++) {
            log_ratio += log(b * c / ((a + 1) * (d + 1)));
            if (log_ratio < 1e-7) sum += exp(log_ratio);
        }
    }
    return fmax(0, -10 * (log_observed + log(sum)) / log(10));
}

static double strand_odds_ratio(const int32_t table[2][2]) {
    double a = table[0][0] + 1, b = table[0][1] + 1, c = table[1][0] + 1, d = table[1][1] + 1, ratio = a * d / (b * c);
    return log((ratio + 1 / ratio) * (MIN(a, b) / MAX(a, b)) / (MIN(c, d) / MAX(c, d)));
}

static int by_mapq(const void *a, const void *b) { return COMPARE(((const Vote *)a)->mapq, ((const Vote *)b)->mapq); }

static int by_position(const void *a, const void *b) {
    return COMPARE(((const Vote *)a)->from_end, ((const Vote *)b)->from_end);
}

/* Mann and Whitney's z, corrected for ties. It is negative if the alternate reads have the lower values. */
static double rank_sum(Vote *votes, int32_t count, int (*compare)(const void *, const void *)) {
    double references = 0, alternates = 0, wins = 0, ties = 0;
    qsort(votes, count, sizeof *votes, compare);
    for (int32_t first = 0, next; first < count; first = next) {
        double tied[2] = {0, 0};
        for (next = first; next < count && !compare(&votes[first], &votes[next]); next++)
            tied[votes[next].allele > 0]++;
        double size = next - first;
        wins += tied[1] * (references + tied[0] / 2);
        ties += size * size * size - size;
        references += tied[0];
        alternates += tied[1];
    }
    if (!references || !alternates) return NAN;
    double variance = references * alternates / 12 * (count + 1 - ties / (count * (count - 1.0)));
    return variance > 0 ? (wins - references * alternates / 2) / sqrt(variance) : 0;
}

void annotate(Arena *arena, const Evidence *evidence, Site *site) {
    Vote *votes = NEW(arena, Vote, evidence->count);
    int32_t count = 0, on_both_strands[2] = {0};
    site->depth = evidence->count;
    for (const Observation *seen = evidence->observations; seen < evidence->observations + evidence->count; seen++) {
        int allele = shown_allele(evidence, seen);
        site->squared_mapq += seen->read->mapq * seen->read->mapq;
        if (allele == UNINFORMATIVE) continue;
        site->allele_depths[allele]++;
        /* A fragment that has both mates here counts for each strand in turn. */
        site->strands[allele > 0][seen->has_both_mates ? on_both_strands[allele > 0]++ % 2 : seen->read->is_reverse]++;
        votes[count++] = (Vote){allele, seen->from_end, seen->read->mapq};
    }
    site->fisher_strand = fisher_strand(site->strands);
    site->strand_odds_ratio = strand_odds_ratio(site->strands);
    site->mapq_rank_sum = rank_sum(votes, count, by_mapq);
    site->position_rank_sum = rank_sum(votes, count, by_position);
}

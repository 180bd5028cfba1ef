#include "mixture.h"

/* A haplotype of events that others have too may just be a chimera. */
enum { RECOMBINANT = PHRED(15) };

typedef struct {
    int32_t haplotype, cost;
    double share;
} Addition;

/* Of the fragments, whose chances so far are `explained`, if the haplotype took this share. */
static int32_t cost_with(const Haplotype *haplotype, double share, const double *explained, int32_t count) {
    Product product = CERTAIN;
    for (int32_t i = 0; i < count; i++)
        multiply(&product, (1 - share) * explained[i] + share * chances[haplotype->fragment_costs[i]]);
    return cost_of_product(product);
}

static Addition best_addition(const Explanation *explanation, EventSet known, const double *explained) {
    const Window *window = explanation->window;
    bool is_first = !explanation->chosen_count;
    int32_t known_prior = prior_of(explanation->candidates, known);
    Addition best = {.cost = IMPOSSIBLE};
    for (int32_t i = 0; i < explanation->count; i++) {
        const Haplotype *haplotype = &explanation->haplotypes[i];
        int32_t prior = prior_of(explanation->candidates, known | haplotype->events) - known_prior;
        if (!is_first) prior = MAX(prior, RECOMBINANT);
        double least = is_first ? 1 : MIN(0.25, window->pile->least_share) / 2;
        for (double share = is_first ? 1 : 0.5; share >= least; share /= 2) {
            int32_t cost = prior + cost_with(haplotype, share, explained, window->fragment_count);
            if (cost < best.cost) best = (Addition){i, cost, share};
        }
    }
    return best;
}

void choose_mixture(Arena *arena, Explanation *explanation) {
    int32_t count = explanation->window->fragment_count, cost = IMPOSSIBLE;
    double *explained = NEW(arena, double, count);
    EventSet known = 0;
    for (explanation->chosen_count = 0; explanation->chosen_count < MAX_CHOSEN;) {
        Addition next = best_addition(explanation, known, explained);
        if (next.cost >= cost) return;
        const Haplotype *haplotype = &explanation->haplotypes[next.haplotype];
        cost = cost_with(haplotype, next.share, explained, count);
        for (int32_t i = 0; i < count; i++)
            explained[i] += next.share * (chances[haplotype->fragment_costs[i]] - explained[i]);
        known |= haplotype->events;
        explanation->chosen[explanation->chosen_count++] = next.haplotype;
    }
}

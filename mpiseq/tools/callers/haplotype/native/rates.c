#include "rates.h"

#include <stdlib.h>

#include "event.h"

enum {
    /* Illumina marks the hopeless end of a read with qualities below this. */
    MIN_QUALITY = 7,
    GOOD_QUALITY = 30,
    UNKNOWN_QUALITY = 25,

    /* A place is taken to have no variant if it has so many reads, and at most one in so many differs. */
    MIN_DEPTH = 8,
    READS_PER_ERROR = 3,
    /* A read crosses a repeat if it has so many bases on each side. */
    ANCHOR = 10,

    /* What is expected counts for as much as so many errors that were seen. */
    EXPECTED_ERRORS = 10,
    /* A count's square root deviates by a half. Errors cluster, so allow eight times that. */
    SURE_ROOT = 4,
    HALVINGS_PER_COPY = 2,
    /* Rare alleles are counted as errors too. Where they are sought, errors are taken to be so many times rarer. */
    SHARE_PER_ERROR = 50,
    MIN_SLIP_COST = PHRED(7),
    MILLION = 1000000,
};

typedef struct {
    int32_t bases, mismatches, stated_mismatches; /* of good bases */
    int32_t gaps;
    int32_t slips, unit_slips[GAP_KINDS]; /* of the repeat that starts here */
} Column;

static double stated_error(int quality) {
    return chance_of(PHRED(quality == 255 ? UNKNOWN_QUALITY : MIN(quality, BEST_QUALITY)));
}

static bool crosses(const Read *read, Span repeat) {
    return MAX(read->start, read->insert_start) + ANCHOR <= repeat.start &&
           repeat.end + ANCHOR <= MIN(read->end, read->insert_end);
}

static void add_gap(const Pile *pile, const Read *read, Step step, Column *columns) {
    Event event;
    if (!indel_of_step(&event, pile, read, step)) return;
    Span repeat = {event.start, event.start + event.slide + event.deleted};
    Column *column = &columns[event.start];
    if (!event.is_slip || !is_repeat(event.period, repeat.end - repeat.start)) {
        column->gaps++;
    } else if (crosses(read, repeat)) {
        column->slips++;
        column->unit_slips[event.inserted ? GAIN : LOSS] += event.inserted + event.deleted == event.period;
    }
}

static const Column *tally_columns(Arena *arena, const Pile *pile, Span span) {
    Column *columns = NEW(arena, Column, pile->length);
    int32_t millionths[256] = {0};
    for (int quality = GOOD_QUALITY; quality < 255; quality++)
        millionths[quality] = lround(MILLION * stated_error(quality));
    for (const Read *read = pile->reads; read < pile->reads + pile->read_count; read++) {
        FOR_EACH_STEP(step, read) {
            if (step.kind == INSERTED || step.kind == DELETED) add_gap(pile, read, step, columns);
            if (step.kind != ALIGNED) continue;
            Span part = aligned_within(read, step, span);
            for (int32_t at = part.start, offset = step.offset + at - step.position; at < part.end; at++, offset++) {
                int32_t stated = millionths[read->qualities[offset]];
                if (!stated) continue;
                columns[at].bases++;
                columns[at].mismatches += differs(read_base(read, offset), pile->reference[at]);
                columns[at].stated_mismatches += stated;
            }
        }
    }
    return columns;
}

static bool has_no_variant(int32_t depth, int32_t differing) {
    return depth >= MIN_DEPTH && differing * READS_PER_ERROR <= depth;
}

static void add(Outcomes *sum, int64_t trials, int64_t errors) {
    sum->trials += trials;
    sum->errors += errors;
}

void count_errors(Arena *arena, const Pile *pile, Span span, ErrorCounts *counts) {
    const Column *columns = tally_columns(arena, pile, span);
    for (const Column *column = columns + span.start; column < columns + span.end; column++) {
        if (!has_no_variant(column->bases, column->mismatches + column->gaps)) continue;
        add(&counts->mismatches, column->bases, column->mismatches);
        add(&counts->gaps, column->bases, column->gaps);
        counts->stated_mismatches += column->stated_mismatches;
    }
    for (Repeat repeat = {0}; next_repeat(pile->reference, pile->length, &repeat);) {
        int32_t start = repeat.span.start, length = repeat.span.end - start, depth = 0;
        if (start < span.start || start >= span.end || length > LONGEST_REPEAT) continue;
        for (int32_t i = first_read_from(pile, start - pile->longest_span), end = first_read_from(pile, start); i < end;
             i++)
            depth += crosses(&pile->reads[i], repeat.span);
        for (GapKind kind = GAIN; kind < GAP_KINDS && has_no_variant(depth, columns[start].slips); kind++)
            add(&counts->slips[kind][repeat.period][length], depth, columns[start].unit_slips[kind]);
    }
}

/* How many times as many errors there are as `expected`. That leans towards 1, but not below a sure lower bound. */
static double excess(double errors, double expected) {
    double root = sqrt(errors) - SURE_ROOT, least = root > 0 && expected > 0 ? root * root / expected : 0;
    return MAX((errors + EXPECTED_ERRORS) / (expected + EXPECTED_ERRORS), least);
}

/* Damage and copying leave errors that no base quality knows of. */
static void fit_mismatches(const ErrorCounts *counts, double least_share, Rates *rates) {
    double unstated = counts->mismatches.errors - (double)counts->stated_mismatches / MILLION - EXPECTED_ERRORS;
    double least_error = MIN(unstated / MAX(1, counts->mismatches.trials), least_share / SHARE_PER_ERROR);
    for (int quality = 0; quality < 256; quality++) {
        double error = MAX(stated_error(quality), least_error);
        rates->mismatch_costs[quality] = quality < MIN_QUALITY ? 0 : cost_of(error / 3 / (1 - error));
    }
}

/* Long repeats are few, so each leans on those of nearly as many copies. Homopolymers stand apart. */
static int fit_slip(const ErrorCounts *counts, GapKind kind, int period, int length) {
    double errors = 0, expected = 0;
    for (int other = period == 1 ? 1 : 2; other <= (period == 1 ? 1 : MAX_PERIOD); other++) {
        for (int bases = 0; bases <= LONGEST_REPEAT; bases++) {
            Outcomes slips = counts->slips[kind][other][bases];
            if (!slips.trials) continue;
            double weight = ldexp(1, -abs(bases / other - length / period) * HALVINGS_PER_COPY);
            errors += weight * slips.errors;
            expected += weight * slips.trials * chance_of(usual_slip_cost(other, bases));
        }
    }
    return MAX(MIN_SLIP_COST, usual_slip_cost(period, length) + cost_of(excess(errors, expected)));
}

void fit_rates(const ErrorCounts *counts, double least_share, Rates *rates) {
    fit_mismatches(counts, least_share, rates);
    int gap_opening =
        GAP_OPENING + cost_of(excess(counts->gaps.errors, GAP_KINDS * counts->gaps.trials * chance_of(GAP_OPENING)));
    rates->gap_opening = MIN(GAP_OPENING, gap_opening);
    for (int period = 1; period <= MAX_PERIOD; period++) {
        for (int length = 0; length <= LONGEST_REPEAT; length++) {
            for (GapKind kind = GAIN; kind < GAP_KINDS; kind++) {
                int cost = fit_slip(counts, kind, period, length);
                rates->slip_costs[kind][period][length] = MIN(cost, rates->gap_opening);
            }
        }
    }
}

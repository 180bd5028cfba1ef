#include "model.h"

enum {
    HOMOPOLYMER_SLOPE = PHRED(3.3),
    HOMOPOLYMER_FLOOR = PHRED(9),
    REPEAT_START = PHRED(42),
    REPEAT_SLOPE = PHRED(3),
    REPEAT_FLOOR = PHRED(14),
    FURTHER_SLIP = PHRED(8),

    /* A SNP in 1,000 bases, two in three of them transitions, which are ten times as common at CpG. */
    CPG_TRANSITION_PRIOR = PHRED(23),
    TRANSITION_PRIOR = PHRED(32),
    TRANSVERSION_PRIOR = PHRED(36),
    INDEL_PRIOR = PHRED(42),
    FURTHER_UNIT_PRIOR = PHRED(2),
    MAX_LENGTH_PRIOR = PHRED(10),
};

int16_t sum_gains[NEGLIGIBLE + 1];
double chances[MAX_READ_EVIDENCE + 1];

void prepare_model(void) {
    for (int cost = 0; cost <= MAX_READ_EVIDENCE; cost++) chances[cost] = chance_of(cost);
    for (int gap = 0; gap <= NEGLIGIBLE; gap++) sum_gains[gap] = lround(100 * log10(1 + pow(10, gap / -100.0)));
}

int usual_slip_cost(int period, int32_t length) {
    if (!is_repeat(period, length)) return GAP_OPENING;
    if (period == 1) return MAX(HOMOPOLYMER_FLOOR, GAP_OPENING - HOMOPOLYMER_SLOPE * (length - 3));
    return MAX(REPEAT_FLOOR, REPEAT_START - REPEAT_SLOPE * length / period);
}

static bool has_shorter_period(const uint8_t *unit, int period) {
    for (int shorter = 1; 2 * shorter <= period; shorter++)
        if (period % shorter == 0 && !memcmp(unit, unit + shorter, period - shorter)) return true;
    return false;
}

typedef int8_t Bases __attribute__((vector_size(16), aligned(1), may_alias));

/* How many bases from `start` on are known to begin no run of `shortest_run` bases that recur after `period`. */
static inline int32_t unrepeated(const uint8_t *sequence, int32_t start, int32_t length, int period, int shortest_run) {
    int32_t at = start;
    for (; at + (int32_t)sizeof(Bases) + shortest_run + period <= length; at += sizeof(Bases)) {
        union { Bases each; uint64_t halves[2]; } recurs = {~(Bases){0}};
        for (const uint8_t *base = sequence + at; base < sequence + at + shortest_run; base++)
            recurs.each &= *(const Bases *)base == *(const Bases *)(base + period);
        if (recurs.halves[0]) return at - start + __builtin_ctzll(recurs.halves[0]) / 8;
        if (recurs.halves[1]) return at - start + 8 + __builtin_ctzll(recurs.halves[1]) / 8;
    }
    return at - start;
}

bool next_repeat(const uint8_t *sequence, int32_t length, Repeat *repeat) {
    int32_t start = repeat->period ? repeat->span.end - repeat->period + 1 : 0;
    for (int period = MAX(1, repeat->period); period <= MAX_PERIOD; period++, start = 0) {
        int shortest_run = MAX(3, period + 1);
        for (int32_t run; start + period < length; start += run + 1) {
            start += unrepeated(sequence, start, length, period, shortest_run);
            for (run = 0; start + run + period < length && sequence[start + run] == sequence[start + run + period];)
                run++;
            if (run < shortest_run || !is_definite(sequence[start]) || has_shorter_period(sequence + start, period))
                continue;
            *repeat = (Repeat){{start, start + run + period}, period};
            return true;
        }
    }
    return false;
}

void describe_places(const Rates *rates, const uint8_t *sequence, int32_t length, Place *places) {
    Place plain = {0, {rates->gap_opening, rates->gap_opening}, GAP_EXTENSION, BASE_N};
    for (int32_t i = 0; i < length; i++) places[i] = plain, places[i].base = sequence[i];
    for (Repeat repeat = {0}; next_repeat(sequence, length, &repeat);) {
        Span span = repeat.span;
        Place own = {.extension = FURTHER_SLIP / repeat.period};
        for (GapKind kind = GAIN; kind < GAP_KINDS; kind++)
            own.openings[kind] =
                slip_cost(rates, kind, repeat.period, span.end - span.start) - own.extension * (repeat.period - 1);
        for (int i = 0; i < repeat.period; i++) own.unit |= sequence[span.start + i];
        for (int32_t i = span.start; i < span.end; i++)
            if (cheaper_opening(&own) < cheaper_opening(&places[i])) places[i] = own, places[i].base = sequence[i];
    }
}

int snp_prior(const uint8_t *reference, uint8_t base) {
    int pair = reference[0] | base;
    if (pair != (BASE_A | BASE_G) && pair != (BASE_C | BASE_T)) return TRANSVERSION_PRIOR;
    bool is_cpg = pair & BASE_C ? reference[1] == BASE_G : reference[-1] == BASE_C;
    return is_cpg ? CPG_TRANSITION_PRIOR : TRANSITION_PRIOR;
}

/* Genomes slip where reads do. */
int indel_prior(int32_t length, bool is_slip, int32_t period, int32_t repeat_length) {
    int first_unit = MIN(INDEL_PRIOR, usual_slip_cost(period, repeat_length));
    int32_t further_units = (is_slip ? length / period : length) - 1;
    return (is_slip ? first_unit : INDEL_PRIOR) + MIN(MAX_LENGTH_PRIOR, FURTHER_UNIT_PRIOR * further_units);
}

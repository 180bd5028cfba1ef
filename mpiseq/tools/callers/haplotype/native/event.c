#include "event.h"

void make_snp(Event *event, const uint8_t *reference, int32_t start, uint8_t base, int error) {
    event->start = start;
    event->deleted = event->inserted = 1;
    event->slide = event->period = 0;
    event->is_slip = false;
    event->prior = snp_prior(reference + start, base);
    event->error = error;
    event->bases[0] = base;
}

static int32_t shortest_period(const uint8_t *bases, int32_t length) {
    int32_t period = 1;
    while (length % period || memcmp(bases, bases + period, length - period)) period++;
    return period;
}

bool make_indel(Event *event, const Pile *pile, int32_t start, int32_t length, const uint8_t *bases) {
    const uint8_t *reference = pile->reference;
    bool is_insertion = bases != NULL;
    if (length > MAX_INDEL || reference[start - 1] == BASE_N) return false;
    if (!is_insertion) bases = reference + start;
    for (int32_t i = 0; i < length; i++)
        if (!is_definite(bases[i])) return false;

    int32_t deleted = is_insertion ? 0 : length, left = 0, right = 0;
    while (left <= MAX_SLIDE && reference[start - 2 - left] != BASE_N &&
           reference[start - 1 - left] == bases[length - 1 - left % length])
        left++;
    while (right <= MAX_SLIDE && reference[start + deleted + right] == bases[right % length]) right++;
    if (left + right > MAX_SLIDE) return false;

    int32_t period = shortest_period(bases, length), repeat_length = left + right + deleted;
    event->is_slip = left + right >= period;
    event->start = start - left;
    event->deleted = deleted;
    event->inserted = length - deleted;
    event->slide = left + right;
    event->period = period;
    event->prior = indel_prior(length, event->is_slip, period, repeat_length);
    event->error = event->is_slip ? slip_cost(pile->rates, is_insertion ? GAIN : LOSS, period, repeat_length) +
                                        GAP_EXTENSION * (length / period - 1)
                                  : pile->rates->gap_opening + GAP_EXTENSION * (length - 1);
    for (int32_t i = 0; i < event->inserted; i++) event->bases[(i + left) % length] = bases[i];
    return true;
}

bool indel_of_step(Event *event, const Pile *pile, const Read *read, Step step) {
    uint8_t bases[MAX_INDEL];
    bool is_inside = step.position > MAX(read->start, read->insert_start) &&
                     step.position < MIN(read->end, read->insert_end);
    if (!is_inside || step.length > MAX_INDEL) return false;
    if (step.kind == DELETED) return make_indel(event, pile, step.position, step.length, NULL);
    for (int32_t i = 0; i < step.length; i++) bases[i] = read_base(read, step.offset + i);
    return make_indel(event, pile, step.position, step.length, bases);
}

int compare_events(const Event *a, const Event *b) {
    if (a->start != b->start) return COMPARE(a->start, b->start);
    if (a->deleted != b->deleted) return COMPARE(a->deleted, b->deleted);
    if (a->inserted != b->inserted) return COMPARE(a->inserted, b->inserted);
    return memcmp(a->bases, b->bases, a->inserted);
}

bool events_clash(const Event *a, const Event *b) {
    if (a->start == b->start && !is_snp(a) && !is_snp(b)) return true;
    return a->start < b->start + b->deleted && b->start < a->start + a->deleted;
}

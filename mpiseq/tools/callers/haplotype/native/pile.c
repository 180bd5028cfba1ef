#include "pile.h"

int32_t offset_at(const Read *read, int32_t position) {
    int32_t offset = 0;
    FOR_EACH_STEP(step, read) {
        if (step.kind != ALIGNED) continue;
        bool is_after_gap = offset && position < step.position;
        if (is_after_gap) return step.offset;
        offset = step.offset + position - step.position;
        if (position < step.position + step.length) break;
    }
    return MAX(0, MIN(offset, read->length));
}

int32_t position_at(const Read *read, int32_t offset) {
    int32_t position = read->start;
    FOR_EACH_STEP(step, read) {
        if (step.kind != ALIGNED) continue;
        position = step.position + offset - step.offset;
        if (offset < step.offset + step.length) break;
    }
    return position;
}

int32_t first_read_from(const Pile *pile, int32_t position) {
    int32_t low = 0, high = pile->read_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (pile->reads[middle].start < position) low = middle + 1;
        else high = middle;
    }
    return low;
}

Span offsets_within(const Read *read, Span bounds) {
    int32_t start = offset_at(read, MAX(bounds.start, read->insert_start));
    if (bounds.end < read->insert_end) return (Span){start, offset_at(read, bounds.end)};
    /* Bases that are inserted at the fragment's very end are adapter. */
    return (Span){start, MIN(offset_at(read, read->insert_end), offset_at(read, read->insert_end - 1) + 1)};
}

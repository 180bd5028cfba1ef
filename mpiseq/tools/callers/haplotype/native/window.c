#include "window.h"

enum { FLANK = 15 };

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

/* The inverse of offset_at. An inserted base counts as lying at the next aligned one. */
static int32_t position_at(const Read *read, int32_t offset) {
    int32_t position = read->start;
    FOR_EACH_STEP(step, read) {
        if (step.kind != ALIGNED) continue;
        position = step.position + offset - step.offset;
        if (offset < step.offset + step.length) break;
    }
    return position;
}

/* The first read that starts at or after `position`. */
static int32_t first_read_from(const Pile *pile, int32_t position) {
    int32_t low = 0, high = pile->read_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (pile->reads[middle].start < position) low = middle + 1;
        else high = middle;
    }
    return low;
}

static void unpack_bases(const Window *window, Segment *segment) {
    const Read *read = segment->read;
    for (int32_t i = 0; i < segment->length; i++) {
        uint8_t base = read_base(read, segment->offset + i);
        if (!base) { /* SAM's "=" */
            int32_t position = position_at(read, segment->offset + i);
            base = position >= read->start && position < read->end ? window->reference[position] : BASE_N;
        }
        segment->bases[i] = base;
    }
}

/* Where the read's bases before `end` stop. Those that are inserted at the fragment's very end are adaptor. */
static int32_t offset_of_end(const Read *read, int32_t end) {
    if (end < read->insert_end) return offset_at(read, end);
    return MIN(offset_at(read, read->insert_end), offset_at(read, read->insert_end - 1) + 1);
}

Window open_window(Arena *arena, const Pile *pile, Span core) {
    Span bounds = {core.start - FLANK, core.end + FLANK};
    int32_t first = first_read_from(pile, bounds.start - pile->longest_span);
    int32_t count = first_read_from(pile, bounds.end) - first, most_rows = bounds.end - bounds.start + MAX_INDEL;
    Window window = {pile->reference, core, bounds, NEW(arena, Segment, count), 0, 0};
    const Segment **of_read = NEW(arena, const Segment *, count);
    uint8_t *bases = NEW(arena, uint8_t, (size_t)count * most_rows);

    for (int32_t i = 0; i < count; i++) {
        const Read *read = &pile->reads[first + i];
        if (read->end <= bounds.start) continue;
        int32_t offset = offset_at(read, MAX(bounds.start, read->insert_start));
        int32_t row = MAX(0, position_at(read, offset) - bounds.start);
        int32_t length = MIN(offset_of_end(read, bounds.end) - offset, most_rows - row);
        if (length <= 0) continue;
        const Segment *mate = read->mate >= first && read->mate < first + i ? of_read[read->mate - first] : NULL;
        Segment *segment = &window.segments[window.segment_count++];
        *segment = (Segment){read, offset, length, row, mate ? mate->fragment : window.fragment_count++, bases};
        unpack_bases(&window, segment);
        of_read[i] = segment;
        bases += length;
    }
    return window;
}

#include "window.h"

enum { FLANK = 15 };

static void unpack_bases(const Window *window, Segment *segment) {
    const Read *read = segment->read;
    for (int32_t i = 0; i < segment->length; i++) {
        uint8_t base = read_base(read, segment->offset + i);
        if (!base) { /* SAM's "=" */
            int32_t position = position_at(read, segment->offset + i);
            base = position >= read->start && position < read->end ? window->pile->reference[position] : BASE_N;
        }
        segment->bases[i] = base;
    }
}

/* Gives mates one number. Their alignments need not overlap: both may be clipped at one deletion. */
static void number_fragments(Arena *arena, Window *window) {
    size_t slots = 1;
    while (slots <= 2 * (size_t)window->segment_count) slots *= 2;
    const Segment **waiting = NEW(arena, const Segment *, slots);
    for (Segment *segment = window->segments; segment < window->segments + window->segment_count; segment++) {
        const Read *read = segment->read;
        size_t slot = read->molecule & (slots - 1);
        while (waiting[slot] && waiting[slot]->read->molecule != read->molecule) slot = (slot + 1) & (slots - 1);
        const Segment *mate = waiting[slot];
        bool is_second = mate && read->is_paired && mate->read->is_reverse != read->is_reverse;
        segment->fragment = is_second ? mate->fragment : window->fragment_count++;
        waiting[slot] = is_second ? mate : segment;
    }
}

Window open_window(Arena *arena, const Pile *pile, Span core) {
    Span bounds = {core.start - FLANK, core.end + FLANK};
    int32_t first = first_read_from(pile, bounds.start - pile->longest_span);
    int32_t count = first_read_from(pile, bounds.end) - first, most_rows = bounds.end - bounds.start + MAX_INDEL;
    Window window = {pile, core, bounds, NEW(arena, Segment, count), 0, 0};
    uint8_t *bases = NEW(arena, uint8_t, (size_t)count * most_rows);

    for (const Read *read = pile->reads + first; read < pile->reads + first + count; read++) {
        if (read->end <= bounds.start) continue;
        Span offsets = offsets_within(read, bounds);
        int32_t row = MAX(0, position_at(read, offsets.start) - bounds.start);
        int32_t length = MIN(offsets.end - offsets.start, most_rows - row);
        if (length <= 0) continue;
        Segment *segment = &window.segments[window.segment_count++];
        *segment = (Segment){read, offsets.start, length, row, 0, bases};
        unpack_bases(&window, segment);
        bases += length;
    }
    number_fragments(arena, &window);
    return window;
}

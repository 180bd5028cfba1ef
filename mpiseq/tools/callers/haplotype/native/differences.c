#include "differences.h"

/* Each inserted base pays for being one of four, so that a cluster of SNPs is not spelled as two gaps. */
enum { SUBSTITUTION = PHRED(26), OPENING = PHRED(40), INSERTED_BASE = PHRED(6), DELETED_BASE = PHRED(1) };

/* The base quality of an assembled SNP is unknown. */
enum { ASSEMBLED_MISMATCH = PHRED(30) };

typedef struct {
    int32_t best, inserting, deleting;
} Cell;

/* Cell (i, j) aligns the first i bases with the first j of the reference. */
static Cell *fill_cells(Arena *arena, const uint8_t *reference, int32_t columns, const uint8_t *bases, int32_t rows) {
    Cell *cells = NEW(arena, Cell, (size_t)rows * columns), *cell = cells;
    for (int32_t i = 0; i < rows; i++) {
        for (int32_t j = 0; j < columns; j++, cell++) {
            int32_t matching = i || j ? IMPOSSIBLE : 0;
            if (i && j) matching = cell[-columns - 1].best + (bases[i - 1] & reference[j - 1] ? 0 : SUBSTITUTION);
            cell->inserting =
                i ? MIN(cell[-columns].best + OPENING, cell[-columns].inserting + INSERTED_BASE) : IMPOSSIBLE;
            cell->deleting = j ? MIN(cell[-1].best + OPENING, cell[-1].deleting + DELETED_BASE) : IMPOSSIBLE;
            cell->best = MIN(matching, MIN(cell->inserting, cell->deleting));
        }
    }
    return cells;
}

void sight_differences(Sightings *sightings, const Pile *pile, Span replaced, const uint8_t *bases,
                       int32_t length, int32_t reads) {
    const uint8_t *reference = pile->reference;
    /* Trimming the end first, and preferring a match on the way back, leaves each gap leftmost. */
    while (length && replaced.end > replaced.start && bases[length - 1] == reference[replaced.end - 1])
        length--, replaced.end--;
    while (length && replaced.end > replaced.start && *bases == reference[replaced.start])
        length--, bases++, replaced.start++;

    const uint8_t *replaced_bases = reference + replaced.start;
    int32_t i = length, j = replaced.end - replaced.start, columns = j + 1;
    const Cell *cells = fill_cells(sightings->arena, replaced_bases, columns, bases, length + 1);
    Event event = {0};
    while (i || j) {
        const Cell *cell = &cells[i * columns + j];
        bool is_mismatch = i && j && !(bases[i - 1] & replaced_bases[j - 1]), is_event;
        int32_t gap = 1;
        if (i && j && cell->best == cell[-columns - 1].best + is_mismatch * SUBSTITUTION) {
            i--, j--;
            make_snp(&event, reference, replaced.start + j, bases[i], ASSEMBLED_MISMATCH);
            is_event = is_mismatch;
        } else if (cell->best == cell->inserting) {
            while (cell[-gap * columns].best + OPENING + (gap - 1) * INSERTED_BASE != cell->best) gap++;
            i -= gap;
            is_event = make_indel(&event, pile, replaced.start + j, gap, bases + i);
        } else {
            while (cell[-gap].best + OPENING + (gap - 1) * DELETED_BASE != cell->best) gap++;
            j -= gap;
            is_event = make_indel(&event, pile, replaced.start + j, gap, NULL);
        }
        if (is_event) add_sighting(sightings, &event, reads, true);
    }
    sightings->witness_count++;
}

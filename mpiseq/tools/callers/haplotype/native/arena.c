#include "arena.h"

#include <stdint.h>
#include <stdlib.h>

typedef union Allocation {
    union Allocation *previous;
    max_align_t alignment;
} Allocation;

/* Each array is an allocation of its own, so that AddressSanitizer sees its bounds. */
void *arena_allocate(Arena *arena, size_t count, size_t size) {
    Allocation *allocation = count < PTRDIFF_MAX / size ? calloc(1, sizeof(Allocation) + count * size) : NULL;
    if (!allocation) longjmp(*arena->exhausted, 1);
    allocation->previous = arena->last;
    arena->last = allocation;
    return allocation + 1;
}

void arena_free(Arena *arena) {
    while (arena->last) {
        Allocation *previous = arena->last->previous;
        free(arena->last);
        arena->last = previous;
    }
}

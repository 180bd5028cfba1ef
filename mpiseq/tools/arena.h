/* Memory that is freed all at once. When there is none, control returns to the setjmp on `exhausted`. */
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef union Allocation {
    union Allocation *previous;
    max_align_t alignment;
} Allocation;

typedef struct {
    Allocation *last;
    jmp_buf *exhausted;
} Arena;

/* Zeroed, and never NULL. Each array is an allocation of its own, so that AddressSanitizer sees its bounds. */
static inline void *arena_allocate(Arena *arena, size_t count, size_t size) {
    Allocation *allocation = count < PTRDIFF_MAX / size ? calloc(1, sizeof(Allocation) + count * size) : NULL;
    if (!allocation) longjmp(*arena->exhausted, 1);
    allocation->previous = arena->last;
    arena->last = allocation;
    return allocation + 1;
}

static inline void arena_free(Arena *arena) {
    while (arena->last) {
        Allocation *previous = arena->last->previous;
        free(arena->last);
        arena->last = previous;
    }
}

#define NEW(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

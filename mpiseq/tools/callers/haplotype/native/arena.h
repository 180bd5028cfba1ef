/* Memory that is freed all at once. When there is none, control returns to the setjmp on `exhausted`. */
#pragma once

#include <setjmp.h>
#include <stddef.h>

typedef struct {
    union Allocation *last;
    jmp_buf *exhausted;
} Arena;

/* Zeroed, and never NULL. */
void *arena_allocate(Arena *arena, size_t count, size_t size);
void arena_free(Arena *arena);

#define NEW(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

#include "sorting.h"

#include <stddef.h>
#include <string.h>

#include "cover.h"

#define INLINE static inline __attribute__((always_inline))

enum { DIGIT_BITS = 9, DIGITS = 3, RADIX = 1 << DIGIT_BITS, FEWEST_FOR_RADIX = 200, MOST_FOR_COUNTING = 12 };

/* Each caller gets its own copy of the quicksort, in which `by_ranks` is a constant. */
typedef struct {
    bool by_ranks;
    const uint32_t *ranks;
} Order;

INLINE bool before(Order order, Entry first, Entry second) {
    return order.by_ranks ? ranks_before(order.ranks, position_of(first), position_of(second)) : first < second;
}

INLINE void swap(Entry *first, Entry *second) {
    Entry kept = *first;
    *first = *second;
    *second = kept;
}

INLINE void sort_few(Order order, Entry *entries, int count) {
    Entry copy[MOST_FOR_COUNTING];
    int places[MOST_FOR_COUNTING];
    for (int i = 0; i < count; i++) {
        int place = 0;
        copy[i] = entries[i];
        for (int j = 0; j < i; j++) {
            bool is_before = before(order, copy[j], copy[i]);
            place += is_before;
            places[j] += !is_before;
        }
        places[i] = place;
    }
    for (int i = 0; i < count; i++) entries[places[i]] = copy[i];
}

/* Returns where the pivot went. It is the median of three at scattered places, which no period of a repeat follows. */
INLINE int64_t partition(Order order, Entry *entries, int64_t count) {
    Entry *last = entries + count - 1;
    int64_t third = count / 3, scattered = ((*last ^ count) * 0x9E3779B97F4A7C15 >> 32) * (uint32_t)third >> 32;
    Entry *a = entries + scattered, *b = a + third, *c = b + third;
    bool ab = before(order, *a, *b), bc = before(order, *b, *c), ac = before(order, *a, *c);
    swap(ab == bc ? b : ab == ac ? c : a, last);
    Entry pivot = *last, *boundary = entries;
    for (Entry *entry = entries; entry < last; entry++) {
        bool is_before = before(order, *entry, pivot);
        swap(entry, boundary);
        boundary += is_before;
    }
    swap(boundary, last);
    return boundary - entries;
}

INLINE void quicksort(Order order, Entry *entries, int64_t count) {
    Scratch waiting[64]; /* The larger part waits, so this is deep enough. */
    for (int depth = 0;; entries = waiting[depth].entries, count = waiting[depth].size) {
        while (count > MOST_FOR_COUNTING) {
            int64_t pivot = partition(order, entries, count);
            Scratch left = {entries, pivot}, right = {entries + pivot + 1, count - pivot - 1};
            Scratch smaller = left.size < right.size ? left : right;
            waiting[depth++] = left.size < right.size ? right : left;
            entries = smaller.entries;
            count = smaller.size;
        }
        sort_few(order, entries, count);
        if (!depth--) return;
    }
}

void sort_by_value(Entry *entries, int64_t count) { quicksort((Order){false, NULL}, entries, count); }

void sort_by_ranks(Entry *entries, int64_t count, const uint32_t *ranks) {
    quicksort((Order){true, ranks}, entries, count);
}

INLINE int digit_of(Entry entry, int digit) { return entry >> (64 - DIGIT_BITS * (DIGITS - digit)) & (RADIX - 1); }

INLINE void deal_by_digit(const Entry *from, int64_t count, int digit, uint32_t *counts, Entry *to) {
    for (uint32_t value = 0, total = 0; value < RADIX; value++) {
        total += counts[value];
        counts[value] = total - counts[value];
    }
    for (int64_t i = 0; i < count; i++) {
        Entry *place = to + counts[digit_of(from[i], digit)]++;
        __builtin_prefetch(place + 8, 1);
        *place = from[i];
    }
}

static void radix_sort(Entry *entries, int64_t count, Entry *scratch) {
    uint32_t counts[DIGITS][RADIX] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        Entry entry = scratch[i] = entries[i];
        for (int digit = 0; digit < DIGITS; digit++) counts[digit][digit_of(entry, digit)]++;
    }
    deal_by_digit(scratch, count, 0, counts[0], entries);
    deal_by_digit(entries, count, 1, counts[1], scratch);
    deal_by_digit(scratch, count, 2, counts[2], entries);
}

void sort_by_key(Entry *entries, int64_t count, Scratch scratch) {
    if (count < FEWEST_FOR_RADIX) {
        sort_by_value(entries, count);
    } else if (count <= scratch.size) {
        radix_sort(entries, count, scratch.entries);
    } else {
        int64_t pivot = partition((Order){false, NULL}, entries, count);
        sort_by_key(entries, pivot, scratch);
        sort_by_key(entries + pivot + 1, count - pivot - 1, scratch);
    }
}

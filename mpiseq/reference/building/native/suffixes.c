/* Suffixes whose keys tie get new keys, which say how each differs from one of them, the pivot. So one visit to the
 * text passes over all that a suffix shares with the pivot. From the top, such a key holds:
 *
 * - a place: the distance to the first difference if the suffix is smaller than the pivot, 2 * LIKE_PIVOT less that
 *   distance if it is larger, and LIKE_PIVOT if they share PERIOD bases;
 * - the DIFFERING_BASES bases from that difference. */
#include "suffixes.h"

#include "cover.h"

enum {
    LIKE_PIVOT = PERIOD - 1,
    DIFFERING_BASES = 7,
    PLACE_SHIFT = 2 * KEY_BASES - 11,
    FIRST_DEPTH = BUCKET_BASES + KEY_BASES,
    LINE_BASES = 256, /* In a line of the cache. */
    LOOK_AHEAD = 8,
    TIES_AT_ONCE = 256,
};

typedef struct {
    const uint8_t *text;
    const uint32_t *ranks;
    const Entry *first_row;
    Scratch scratch;
} Sorter;

static inline uint64_t key_against(const uint8_t *text, int64_t position, int64_t pivot, int reach) {
    int shared = shared_bases(text, position, pivot, reach);
    if (shared >= reach) return LIKE_PIVOT << PLACE_SHIFT;
    uint64_t own = word_at(text, position + shared);
    uint64_t place = own < word_at(text, pivot + shared) ? shared : 2 * LIKE_PIVOT - shared;
    return place << PLACE_SHIFT | own >> (64 - 2 * DIFFERING_BASES);
}

/* How many more bases the suffixes with this key are known to share. */
static inline int bases_behind(uint64_t key) {
    int place = key >> PLACE_SHIFT;
    return (place < LIKE_PIVOT ? place : 2 * LIKE_PIVOT - place) + DIFFERING_BASES;
}

static inline int64_t run_length(const Entry *entries, int64_t count) {
    int64_t length = 1;
    while (length < count && key_of(entries[length]) == key_of(entries[0])) length++;
    return length;
}

/* The index holds each row's base before, but the position of every eighth row only, and of the sentinel's. */
static inline bool order_shows(const Sorter *sorter, const Entry *entries, int64_t count) {
    int64_t to_sampled_row = (sorter->first_row - entries) & 7;
    if (!sorter->ranks || to_sampled_row < count) return true;
    bool shows = false;
    for (int64_t i = 0; i < count; i++)
        shows |= (base_before(entries[i]) != base_before(entries[0])) | (position_of(entries[i]) == 0);
    return shows;
}

static void settle_long_repeat(const Sorter *sorter, Entry *entries, int64_t count) {
    if (sorter->ranks)
        sort_by_ranks(entries, count, sorter->ranks);
    else
        for (int64_t i = 1; i < count; i++) entries[i] |= TIED_WITH_PREVIOUS;
}

static inline void prefetch_start(const uint8_t *text, Entry entry, int depth) {
    const uint8_t *start = text + (position_of(entry) + depth) / 4;
    __builtin_prefetch(start);
    __builtin_prefetch(start + 20);
}

static inline void prefetch_rest(const uint8_t *text, Entry entry) {
    for (int base = LINE_BASES; base <= PERIOD; base += LINE_BASES)
        __builtin_prefetch(text + (position_of(entry) + base) / 4);
}

/* Sorts two or more suffixes that share `depth` bases. */
static void break_ties(const Sorter *sorter, Entry *entries, int64_t count, int depth) {
    if (depth >= PERIOD) {
        settle_long_repeat(sorter, entries, count);
        return;
    }
    const uint8_t *text = sorter->text;
    int64_t middle = count / 2, pivot = position_of(entries[middle]) + depth;
    bool all_alike = true;
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = LIKE_PIVOT << PLACE_SHIFT;
        if (i != middle) key = key_against(text, position_of(entries[i]) + depth, pivot, PERIOD - depth);
        if (i + LOOK_AHEAD < count) {
            prefetch_start(text, entries[i + LOOK_AHEAD], depth);
            if (bases_behind(key) > LINE_BASES / 2) prefetch_rest(text, entries[i + LOOK_AHEAD]);
        }
        all_alike &= key == LIKE_PIVOT << PLACE_SHIFT;
        entries[i] = with_key(entries[i], key);
    }
    if (!all_alike) sort_by_key(entries, count, sorter->scratch);
    for (int64_t start = 0, length; start < count; start += length) {
        length = run_length(entries + start, count - start);
        if (length > 1 && order_shows(sorter, entries + start, length))
            break_ties(sorter, entries + start, length, depth + bases_behind(key_of(entries[start])));
    }
}

typedef struct {
    Entry *entries;
    int64_t count;
} Tie;

/* Lists the next ties that must be broken, from `*next`, which is advanced. Returns how many. */
static int find_ties(const Sorter *sorter, Entry **next, const Entry *end, Tie *ties) {
    int found = 0;
    Entry *entry = *next;
    while (found < TIES_AT_ONCE && entry + 1 < end) {
        if (key_of(entry[0]) != key_of(entry[1])) {
            entry++;
            continue;
        }
        Tie tie = ties[found] = (Tie){entry, run_length(entry, end - entry)};
        found += order_shows(sorter, tie.entries, tie.count);
        entry += tie.count;
    }
    *next = entry;
    return found;
}

static inline void prefetch_tie(const uint8_t *text, Tie tie) {
    for (int64_t i = 0; i < tie.count && i < LOOK_AHEAD; i++) prefetch_start(text, tie.entries[i], FIRST_DEPTH);
    prefetch_start(text, tie.entries[tie.count / 2], FIRST_DEPTH);
}

/* A tie whose first two go on alike is likely to be read to its end. */
static inline void prefetch_long_tie(const uint8_t *text, Tie tie) {
    int64_t first = position_of(tie.entries[0]) + FIRST_DEPTH, second = position_of(tie.entries[1]) + FIRST_DEPTH;
    if (shared_bases(text, first, second, 2 * WORD_BASES) < 2 * WORD_BASES) return;
    for (int64_t i = 0; i < tie.count && i < LOOK_AHEAD; i++) prefetch_rest(text, tie.entries[i]);
}

void sort_bucket(Text text, const uint32_t *ranks, Entry *rows, int64_t start, int64_t stop, Scratch scratch) {
    Sorter sorter = {text.bytes, ranks, rows, scratch};
    sort_by_key(rows + start, stop - start, scratch);
    Tie ties[TIES_AT_ONCE];
    Entry *next = rows + start;
    for (int count; (count = find_ties(&sorter, &next, rows + stop, ties));) {
        /* While one tie is broken, the text of the next few is on its way from memory. */
        for (int tie = -4; tie < count; tie++) {
            if (tie + 4 < count) prefetch_tie(text.bytes, ties[tie + 4]);
            if (tie >= -2 && tie + 2 < count) prefetch_long_tie(text.bytes, ties[tie + 2]);
            if (tie >= 0) break_ties(&sorter, ties[tie].entries, ties[tie].count, FIRST_DEPTH);
        }
    }
}

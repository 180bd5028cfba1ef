#include "alleles.h"

#include <math.h>
#include <string.h>

#include "genotypes.h"

enum {
    /* Of an allele that no caller has passed. It is GATK's, whose gVCFs leave that to joint genotyping. */
    MIN_QUALITY = 30,
    /* Where reads often slip, many samples have a weak call, and a few of those will look sure by chance. */
    LEAST_FEE = 30,
    CARRIERS_PER_SURE = 3,
};

/* Where the next events go, and the text of those that their line does not spell. */
typedef struct {
    Reference reference;
    Event *event;
    char *text;
} Pool;

static bool is_bases(Text allele) { return allele.length && allele.start[0] != '*'; }

static char base_at(Reference reference, const Line *line, int64_t place) {
    if (place >= line->start) return text_of(line)[place - line->start];
    return place >= reference.start && place < reference.end ? reference.bases[place - reference.start] : 'N';
}

/* An N agrees with anything, as references differ in what they mask. */
static bool fits(Reference reference, const Line *line) {
    for (int64_t place = MAX(line->start, reference.start); place < MIN(end_of(line), reference.end); place++) {
        char stated = text_of(line)[place - line->start], known = reference.bases[place - reference.start];
        if (stated != known && stated != 'N' && known != 'N') return false;
    }
    return true;
}

/* Without the bases that both have at either end. One of the two may be left empty. */
static Change trimmed(Change change) {
    Text *ref = &change.ref, *alt = &change.alt;
    while (ref->length && alt->length && ref->start[ref->length - 1] == alt->start[alt->length - 1])
        ref->length--, alt->length--;
    while (ref->length && alt->length && ref->start[0] == alt->start[0])
        change.start++, ref->start++, alt->start++, ref->length--, alt->length--;
    return change;
}

/* Of a trimmed insertion or deletion, which gets the base before it. Without such a base it keeps the one after. */
static Change left_aligned(Pool *pool, const Line *line, Change change) {
    bool is_insertion = !change.ref.length;
    Text gap = is_insertion ? change.alt : change.ref;
    int64_t leftmost = line->start - line->room, shift = 0;
    if (change.start == line->start && (!line->room || base_at(pool->reference, line, line->start - 1) == 'N')) {
        change.ref.length++, change.alt.length++;
        return change;
    }
    for (; change.start - shift - 1 > leftmost; shift++) {
        char before = base_at(pool->reference, line, change.start - shift - 1);
        if (before == 'N' || before != gap.start[gap.length - 1 - shift % gap.length]) break;
    }
    Text anchor = {pool->text, 1}, whole = {pool->text, 1 + gap.length};
    change.start -= shift + 1;
    *pool->text++ = base_at(pool->reference, line, change.start);
    for (int64_t i = 0; i < gap.length; i++)
        *pool->text++ = gap.start[(i + gap.length - shift % gap.length) % gap.length];
    return is_insertion ? (Change){change.start, anchor, whole} : (Change){change.start, whole, anchor};
}

static void add_events(Pool *pool, const Line *line, int32_t sample, int allele) {
    Change change = trimmed((Change){line->start, allele_of(line, 0), allele_of(line, allele)});
    if (change.ref.length != change.alt.length) {
        if (!change.ref.length || !change.alt.length) change = left_aligned(pool, line, change);
        *pool->event++ = (Event){change, line, sample, allele};
        return;
    }
    for (int64_t i = 0; i < change.ref.length; i++) {
        Change snp = {change.start + i, {change.ref.start + i, 1}, {change.alt.start + i, 1}};
        if (snp.ref.start[0] != snp.alt.start[0]) *pool->event++ = (Event){snp, line, sample, allele};
    }
}

static Entry enter(Pool *pool, const Line *line, int32_t sample) {
    Entry entry = {line, pool->event, .start = line->start, .end = end_of(line)};
    for (int allele = 1; allele < line->allele_count; allele++) {
        const Event *first = pool->event;
        if (is_bases(allele_of(line, allele))) add_events(pool, line, sample, allele);
        entry.is_split |= pool->event > first + 1 && copies_in(line, allele);
    }
    entry.event_count = pool->event - entry.events;
    for (const Event *event = entry.events; event < pool->event; event++)
        entry.start = MIN(entry.start, event->change.start);
    return entry;
}

/* An indel may have moved in front of a line that called nothing. */
static void insert_by_start(Track *track, Entry entry) {
    Entry *place = track->entries_end++;
    for (; place > track->entry && place[-1].start > entry.start; place--) place[0] = place[-1];
    *place = entry;
}

const Line *find_events(Arena *arena, Reference reference, Track *tracks, int32_t sample_count, int32_t *sample) {
    for (*sample = 0; *sample < sample_count; ++*sample) {
        Track *track = &tracks[*sample];
        int64_t line_count = 0, event_count = 0, text_size = 0;
        for (const Line *line = track->lines; line < track->lines_end; line = next_line(line), line_count++) {
            if (!fits(reference, line)) return line;
            for (int allele = 1; allele < line->allele_count; allele++) {
                int64_t own = allele_of(line, allele).length, of_reference = allele_of(line, 0).length;
                if (own) event_count += own == of_reference ? own : 1, text_size += 1 + labs(own - of_reference);
            }
        }
        Pool pool = {reference, NEW(arena, Event, event_count), NEW(arena, char, text_size)};
        track->entry = track->entries_end = NEW(arena, Entry, line_count);
        for (const Line *line = track->lines; line < track->lines_end; line = next_line(line))
            insert_by_start(track, enter(&pool, line, *sample));
    }
    return NULL;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_changes(const Change *a, const Change *b) {
    if (a->start != b->start) return COMPARE(a->start, b->start);
    if (a->ref.length != b->ref.length) return COMPARE(a->ref.length, b->ref.length);
    if (a->alt.length != b->alt.length) return COMPARE(a->alt.length, b->alt.length);
    return memcmp(a->alt.start, b->alt.start, a->alt.length);
}

static int compare_events(const void *first, const void *second) {
    const Event *a = *(Event *const *)first, *b = *(Event *const *)second;
    int order = compare_changes(&a->change, &b->change);
    return order ? order : a->sample != b->sample ? COMPARE(a->sample, b->sample) : COMPARE(a, b);
}

/* Of the likeliest genotype without the allele. */
static int32_t cost_of_absence(const Line *line, int allele) {
    uint8_t genotype[MAX_PLOIDY] = {0};
    int32_t least = MAX_COST;
    for (int32_t i = 0; i < line->genotype_count; i++, next_genotype(genotype, line->ploidy))
        if (!memchr(genotype, allele, line->ploidy)) least = MIN(least, costs_of(line)[i]);
    return least;
}

/* Carriers share the allele's prior, but each pays for being one. Alone, each has its own caller's word. */
static Allele judge(Event *const *events, int64_t count, int32_t sample_count) {
    Allele allele = {events[0]->change, .fate = DROPPED};
    int32_t carriers = 0, sure = 0, doubted = 0, prior = MAX_COST;
    for (int64_t i = 0; i < count; i++) {
        int copies = copies_in(events[i]->line, events[i]->own_allele);
        allele.copies += copies, carriers += copies > 0;
    }
    if (!carriers) return allele;
    int64_t together = 0, fee = lround(fmax(LEAST_FEE, -10 * log10((double)carriers / sample_count)));
    for (int64_t i = 0; i < count; i++) {
        const Line *line = events[i]->line;
        if (!copies_in(line, events[i]->own_allele)) continue;
        int32_t absence = cost_of_absence(line, events[i]->own_allele), alone = absence - line->prior;
        sure += line->verdict == PASSED || alone >= MIN_QUALITY, doubted += line->verdict == DOUBTED;
        allele.quality = MAX(allele.quality, alone);
        together += MAX(0, absence - fee), prior = MIN(prior, line->prior);
    }
    together -= prior;
    allele.quality = MAX(allele.quality, MIN(together, INT32_MAX));
    bool is_proven = together >= MIN_QUALITY || (sure && carriers <= CARRIERS_PER_SURE * sure);
    if (sure || is_proven) allele.fate = is_proven && 2 * doubted <= carriers ? KEPT : SUSPECT;
    return allele;
}

Allele *unify_alleles(Arena *arena, const Track *tracks, int32_t sample_count) {
    int64_t count = 0, distinct = 0;
    for (const Track *track = tracks; track < tracks + sample_count; track++)
        for (const Entry *entry = track->entry; entry < track->entries_end; entry++) count += entry->event_count;
    Event **events = NEW(arena, Event *, count), **next = events;
    for (const Track *track = tracks; track < tracks + sample_count; track++)
        for (const Entry *entry = track->entry; entry < track->entries_end; entry++)
            for (int32_t i = 0; i < entry->event_count; i++) *next++ = &entry->events[i];
    qsort(events, count, sizeof *events, compare_events);
    for (int64_t i = 0; i < count; i++) distinct += !i || compare_changes(&events[i - 1]->change, &events[i]->change);

    Allele *alleles = NEW(arena, Allele, distinct + 1), *allele = alleles;
    for (int64_t first = 0, last = 0; first < count; first = last, allele++) {
        while (last < count && !compare_changes(&events[first]->change, &events[last]->change))
            events[last++]->allele = allele;
        *allele = judge(events + first, last - first, sample_count);
    }
    allele->change.start = INT64_MAX;
    return alleles;
}

#include "region.h"

#include <string.h>

#include "blocks.h"
#include "evidence.h"
#include "genotypes.h"
#include "genotyping.h"
#include "writing.h"

enum { BATCH_BYTES = 1 << 20 };

bool open_region(Region *region, Reference reference) {
    jmp_buf exhausted;
    Arena *arena = &region->arena;
    arena->exhausted = &exhausted;
    if (setjmp(exhausted)) return false;
    region->misfit = find_events(arena, reference, region->tracks, region->sample_count, &region->misfit_sample);
    if (region->misfit) return true;
    region->next = unify_alleles(arena, region->tracks, region->sample_count);
    size_t allele_count = 0;
    while (region->next[allele_count].change.start < INT64_MAX) allele_count++;
    region->chosen = NEW(arena, const Allele *, allele_count);
    region->places = region->places_end = NEW(arena, int64_t, allele_count);
    for (const Allele *allele = region->next; allele < region->next + allele_count; allele++)
        if (allele->fate != DROPPED) *region->places_end++ = allele->change.start;
    region->found = NEW(arena, Block, allele_count);
    region->site.calls = NEW(arena, Call, region->sample_count);
    region->site.sample_count = region->sample_count;
    region->scratch = NEW(arena, int32_t, MAX_LINE_GENOTYPES);
    return true;
}

bool take_blocks(Region *region, int32_t sample, const uint8_t *packed, const uint8_t *end) {
    jmp_buf exhausted;
    region->arena.exhausted = &exhausted;
    if (setjmp(exhausted)) return false;
    size_t count = unpack_blocks_at(packed, end, region->places, region->places_end, region->found) - region->found;
    Track *track = &region->tracks[sample];
    track->block = memcpy(NEW(&region->arena, Block, count), region->found, count * sizeof(Block));
    track->blocks_end = track->block + count;
    return true;
}

/* An array with room for `needed` bytes, that has the `used` ones of the old. */
static void *grown(Arena *arena, void *array, size_t *room, size_t used, size_t needed) {
    if (needed <= *room) return array;
    void *larger = NEW(arena, char, *room = 2 * needed);
    return used ? memcpy(larger, array, used) : larger;
}

static size_t text_size(const Region *region) {
    return region->written_count ? region->written[region->written_count - 1].offset : 0;
}

/* Returns the highest ploidy, which the samples without a record take. */
static int find_all_records(Region *region, bool *is_deleted) {
    Site *site = &region->site;
    int highest = 1;
    for (int32_t sample = 0; sample < region->sample_count; sample++) {
        *is_deleted |= find_records(&region->tracks[sample], site->start, &site->calls[sample]);
        highest = MAX(highest, site->calls[sample].ploidy);
    }
    for (Call *call = site->calls; call < site->calls + region->sample_count; call++) {
        if (!call->ploidy) call->ploidy = highest;
        if (!site->genotypes[call->ploidy])
            site->genotypes[call->ploidy] = tabulate_genotypes(&region->arena, call->ploidy);
    }
    return highest;
}

static void weigh_and_genotype(Region *region, int highest_ploidy) {
    Site *site = &region->site;
    for (int ploidy = 1; ploidy <= MAX_PLOIDY; ploidy++)
        if (site->genotypes[ploidy])
            site->genotypes[ploidy]->count = ploidy <= highest_ploidy ? count_genotypes(site->allele_count, ploidy) : 0;
    size_t stride = site->genotypes[highest_ploidy]->count;
    region->costs =
        grown(&region->arena, region->costs, &region->costs_room, 0, region->sample_count * stride * sizeof(int32_t));
    for (int32_t sample = 0; sample < region->sample_count; sample++) {
        site->calls[sample].costs = region->costs + sample * stride;
        weigh_records(site, &site->calls[sample], region->scratch);
    }
    genotype_site(site);
}

/* Those that no genotype has. Returns whether there were any. */
static bool drop_unused_alleles(Site *site) {
    int before = site->allele_count, kept = 1;
    for (int allele = 1; allele < before; allele++)
        if (site->copies[allele]) site->alleles[kept++] = site->alleles[allele];
    site->has_deleted = site->has_deleted && site->copies[before - 1];
    site->allele_count = kept;
    return kept < before;
}

static void count_site(const Site *site, Counts *counts) {
    counts->lines++, counts->filtered += site->is_suspect;
    if (site->is_suspect) return;
    for (int allele = 1; allele < spelt_alleles(site); allele++) {
        Change change = site->alleles[allele]->change;
        bool is_snp = change.ref.length == change.alt.length;
        char low = MIN(change.ref.start[0], change.alt.start[0]), high = MAX(change.ref.start[0], change.alt.start[0]);
        bool is_transition = (low == 'A' && high == 'G') || (low == 'C' && high == 'T');
        counts->snps += is_snp, counts->indels += !is_snp;
        counts->transitions += is_snp && is_transition, counts->transversions += is_snp && !is_transition;
    }
    counts->genotypes += site->sample_count;
    for (int32_t sample = 0; sample < site->sample_count; sample++) counts->missing += !site->calls[sample].is_called;
}

static void add_line(Region *region, Stretch stretch) {
    Site *site = &region->site;
    for (int32_t i = 0; i < region->trio_count; i++)
        check_trio(site, stretch.chromosome, &region->trios[i], &region->trio_counts[i]);
    count_site(site, &region->counts);
    size_t used = text_size(region), listed = region->written_count * sizeof(Written);
    region->text = grown(&region->arena, region->text, &region->text_room, used, used + room_for(site, stretch.contig));
    region->written = grown(&region->arena, region->written, &region->written_room, listed, listed + sizeof(Written));
    char *end = write_site(region->text + used, site, stretch.contig, region->trio_count);
    int64_t start = site->start - site->origin;
    region->written[region->written_count++] = (Written){end - region->text, start, start + reference_of(site).length};
}

/* Those that pass before the suspect ones, and the commonest first. */
static int compare_alleles(const void *first, const void *second) {
    const Allele *a = *(const Allele *const *)first, *b = *(const Allele *const *)second;
    return a->fate != b->fate       ? (int)a->fate - (int)b->fate
           : a->copies != b->copies ? b->copies - a->copies
           : a < b                  ? -1
                                    : 1;
}

static void write_position(Region *region, Stretch stretch, const Allele **alleles, const Allele **alleles_end) {
    Site *site = &region->site;
    site->start = alleles[0]->change.start, site->origin = stretch.origin;
    qsort(alleles, alleles_end - alleles, sizeof *alleles, compare_alleles);
    bool is_deleted = false;
    int ploidy = find_all_records(region, &is_deleted), most = MAX_ALLELES;
    while (count_genotypes(most, ploidy) > MAX_GENOTYPES) most--;
    while (alleles < alleles_end) {
        Fate fate = alleles[0]->fate;
        site->allele_count = 1, site->has_deleted = is_deleted, site->is_suspect = fate == SUSPECT;
        while (alleles < alleles_end && alleles[0]->fate == fate && site->allele_count + is_deleted < most)
            site->alleles[site->allele_count++] = *alleles++;
        if (is_deleted) site->alleles[site->allele_count++] = NULL;
        do weigh_and_genotype(region, ploidy);
        while (drop_unused_alleles(site) && spelt_alleles(site) > 1);
        if (spelt_alleles(site) > 1) add_line(region, stretch);
    }
}

bool write_batch(Region *region, Stretch stretch) {
    jmp_buf exhausted;
    region->arena.exhausted = &exhausted;
    if (setjmp(exhausted)) return false;
    region->written_count = 0;
    while (region->next->change.start < stretch.end && text_size(region) < BATCH_BYTES) {
        const Allele **chosen_end = region->chosen;
        for (int64_t start = region->next->change.start; region->next->change.start == start; region->next++)
            if (region->next->fate != DROPPED && start >= stretch.start) *chosen_end++ = region->next;
        if (chosen_end > region->chosen) write_position(region, stretch, region->chosen, chosen_end);
    }
    return true;
}

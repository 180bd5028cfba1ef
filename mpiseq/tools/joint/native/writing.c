#include "writing.h"

#include <math.h>
#include <string.h>

enum { NUMBER_BYTES = 12, OTHER_BYTES = 256 };

#define PUT(text, literal) put(text, (Text){literal, sizeof(literal) - 1})

static char *put(char *text, Text more) { return (char *)memcpy(text, more.start, more.length) + more.length; }

static char *put_number(char *text, char separator, uint64_t number) {
    int digits = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10) digits++;
    *text++ = separator;
    for (int i = digits - 1; i >= 0; i--, number /= 10) text[i] = '0' + number % 10;
    return text + digits;
}

/* printf's would follow the locale. */
static char *put_decimal(char *text, char separator, double number, int places) {
    uint64_t unit = lround(pow(10, places)), scaled = llround(fabs(number) * unit), part = scaled % unit;
    if (number < 0 && scaled) *text++ = separator, separator = '-';
    text = put_number(text, separator, scaled / unit);
    if (part) *text++ = '.';
    for (; part; part %= unit) *text++ = '0' + part / (unit /= 10);
    return text;
}

static char *put_numbers(char *text, char separator, const int32_t *numbers, int32_t count) {
    for (int32_t i = 0; i < count; i++) text = put_number(text, i ? ',' : separator, numbers[i]);
    return text;
}

Text reference_of(const Site *site) {
    Text longest = site->alleles[1]->change.ref;
    for (int allele = 2; allele < spelt_alleles(site); allele++)
        if (site->alleles[allele]->change.ref.length > longest.length) longest = site->alleles[allele]->change.ref;
    return longest;
}

size_t room_for(const Site *site, Text contig) {
    size_t room = contig.length + OTHER_BYTES + site->allele_count * (reference_of(site).length + 2 * NUMBER_BYTES);
    for (int allele = 1; allele < spelt_alleles(site); allele++) room += site->alleles[allele]->change.alt.length;
    size_t numbers = 0;
    for (int ploidy = 1; ploidy <= MAX_PLOIDY; ploidy++)
        if (site->genotypes[ploidy] && site->genotypes[ploidy]->count)
            numbers = ploidy + site->genotypes[ploidy]->count + site->allele_count + 5;
    return room + site->sample_count * numbers * NUMBER_BYTES;
}

static char *put_alleles(char *text, const Site *site) {
    Text ref = reference_of(site);
    text = put(PUT(text, "\t.\t"), ref);
    for (int allele = 1; allele < spelt_alleles(site); allele++) {
        Change change = site->alleles[allele]->change;
        *text++ = allele == 1 ? '\t' : ',';
        text = put(put(text, change.alt), (Text){ref.start + change.ref.length, ref.length - change.ref.length});
    }
    return site->has_deleted ? PUT(text, ",*") : text;
}

/* As GATK defines it. */
static double strand_odds_ratio(const int64_t *strands) {
    double ref = (strands[0] + 1.0) / (strands[1] + 1), alt = (strands[2] + 1.0) / (strands[3] + 1);
    return log(ref / alt + alt / ref) + log(fmin(ref, 1 / ref)) - log(fmin(alt, 1 / alt));
}

static char *put_annotations(char *text, const Site *site, int32_t quality) {
    int64_t depth = 0, carriers_depth = 0, mapq_count = 0, strands[4] = {0};
    double squared_mapq = 0;
    for (const Call *call = site->calls; call < site->calls + site->sample_count; call++) {
        depth += call->depth;
        if (!call->is_called || !call->genotype || !call->entry_count) continue;
        const Line *line = call->entries[0]->line;
        bool is_carrier = false;
        for (int allele = 1; allele < spelt_alleles(site); allele++) is_carrier |= call->depths[allele] > 0;
        if (!is_carrier) continue;
        carriers_depth += call->depth, squared_mapq += line->squared_mapq, mapq_count += line->mapq_count;
        for (int i = 0; i < 4; i++) strands[i] += line->strands[i];
    }
    text = put_number(PUT(text, ";DP"), '=', MIN(depth, INT32_MAX));
    if (mapq_count) text = put_decimal(PUT(text, ";MQ"), '=', sqrt(squared_mapq / mapq_count), 2);
    if (carriers_depth) text = put_decimal(PUT(text, ";QD"), '=', (double)quality / carriers_depth, 2);
    if (strands[2] + strands[3]) text = put_decimal(PUT(text, ";SOR"), '=', strand_odds_ratio(strands), 3);
    return text;
}

static char *put_call(char *text, const Site *site, const Call *call, bool has_phase_sets) {
    for (int copy = 0; copy < call->ploidy; copy++) {
        if (!call->is_called)
            text = copy ? PUT(text, "/.") : PUT(text, "\t.");
        else if (call->is_phased)
            text = put_number(text, copy ? '|' : '\t', call->own_alleles[copy]);
        else
            text = put_number(text, copy ? '/' : '\t', alleles_of(site, call)[copy]);
    }
    text = put_numbers(text, ':', call->depths, site->allele_count);
    text = put_number(put_number(text, ':', call->depth), ':', call->is_called ? call->quality : 0);
    text = put_numbers(text, ':', call->costs, site->genotypes[call->ploidy]->count);
    if (!has_phase_sets) return text;
    return call->is_called && call->is_phased && call->phase_set ? put_number(text, ':', call->phase_set)
                                                                 : PUT(text, ":.");
}

char *write_site(char *text, const Site *site, Text contig, bool has_families) {
    int32_t quality = 0;
    for (int allele = 1; allele < spelt_alleles(site); allele++) quality = MAX(quality, site->alleles[allele]->quality);
    text = put_alleles(put_number(put(text, contig), '\t', site->start - site->origin + 1), site);
    text = put_number(text, '\t', quality);
    text = site->is_suspect ? PUT(text, "\tArtefact\tAC") : PUT(text, "\tPASS\tAC");
    text = PUT(put_numbers(text, '=', site->copies + 1, site->allele_count - 1), ";AF");
    for (int allele = 1; allele < site->allele_count; allele++)
        text = put_decimal(text, allele == 1 ? '=' : ',', (double)site->copies[allele] / site->all_copies, 6);
    text = put_annotations(put_number(PUT(text, ";AN"), '=', site->all_copies), site, quality);

    const Call *calls_end = site->calls + site->sample_count;
    bool has_phase_sets = false;
    for (const Call *call = site->calls; call < calls_end; call++)
        has_phase_sets |= call->is_called && call->is_phased && call->phase_set;
    text = PUT(text, "\tGT:AD:DP:GQ:PL");
    if (has_phase_sets) text = PUT(text, ":PS");
    if (has_families) text = PUT(text, ":ME:DNQ");
    for (const Call *call = site->calls; call < calls_end; call++) {
        text = put_call(text, site, call, has_phase_sets);
        if (!call->is_checked) continue;
        text = put_number(text, ':', call->is_mendelian_error);
        if (!isnan(call->de_novo)) text = put_decimal(text, ':', call->de_novo, 1);
    }
    return PUT(text, "\n");
}

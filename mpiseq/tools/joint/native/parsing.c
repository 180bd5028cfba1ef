#include "parsing.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "genotypes.h"

enum { CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, SAMPLE, COLUMNS };
enum { GT, AD, DP, MIN_DP, GQ, PL, PS, PGT, PID, SB, KEYS };
enum { MAX_FIELDS = 64, MAX_DEPTH = 1 << 24, USUAL_PRIOR = 30, HIGHEST_PRIOR = 50, MISSING = -1 };
enum { PLACEHOLDER = 990, PER_READ = 3, PER_WRONG_READ = 30 };

static const char WRONG_PL[] = "its PL does not have a number for each genotype";

#define TEXT(literal) ((Text){literal, sizeof(literal) - 1})

static const Text KEY_NAMES[KEYS] = {{"GT", 2}, {"AD", 2}, {"DP", 2},  {"MIN_DP", 6}, {"GQ", 2},
                                     {"PL", 2}, {"PS", 2}, {"PGT", 3}, {"PID", 3},    {"SB", 2}};

/* The last FORMAT column, since most lines repeat it. */
typedef struct {
    Text text;
    uint8_t keys[MAX_FIELDS];
} Format;

typedef struct {
    Text columns[COLUMNS], fields[KEYS + 1];
    int64_t start;
    int32_t genotype[MAX_PLOIDY];
    int ploidy;
    bool is_called, is_phased;
} Row;

static bool equals(Text a, Text b) { return a.length == b.length && !memcmp(a.start, b.start, a.length); }

static bool is_missing(Text text) { return !text.length || (text.length == 1 && text.start[0] == '.'); }

/* After the last part, `rest` has a length of -1. */
static Text take_until(Text *rest, char separator) {
    Text part = {rest->start, 0};
    while (part.length < rest->length && part.start[part.length] != separator) part.length++;
    *rest = (Text){part.start + part.length + 1, rest->length - part.length - 1};
    return part;
}

static int64_t whole_number(Text text) {
    int64_t number = 0;
    if (text.length < 1 || text.length > 18) return MISSING;
    for (int i = 0; i < text.length; i++) {
        if (text.start[i] < '0' || text.start[i] > '9') return MISSING;
        number = 10 * number + text.start[i] - '0';
    }
    return number;
}

/* Whether there are just so many. */
static bool read_numbers(Text text, int32_t *numbers, int32_t count, int32_t highest) {
    for (int32_t i = 0; i < count; i++) {
        int64_t number = whole_number(take_until(&text, ','));
        if (number == MISSING) return false;
        numbers[i] = MIN(number, highest);
    }
    return text.length < 0;
}

static Text info_value(Text info, Text key) {
    while (info.length > 0) {
        Text entry = take_until(&info, ';');
        if (equals(take_until(&entry, '='), key)) return entry;
    }
    return TEXT("");
}

static bool is_other_allele(Text allele) { return equals(allele, TEXT("<NON_REF>")) || equals(allele, TEXT("<*>")); }

static bool read_genotype(Text text, Row *row) {
    row->ploidy = 0, row->is_called = true, row->is_phased = false;
    for (int64_t start = 0, end = 0; start <= text.length; start = ++end) {
        while (end < text.length && text.start[end] != '/' && text.start[end] != '|') end++;
        Text allele = {text.start + start, end - start};
        int64_t number = equals(allele, TEXT(".")) ? 0 : whole_number(allele);
        if (number == MISSING || number >= MAX_LINE_ALLELES || row->ploidy == MAX_PLOIDY) return false;
        row->genotype[row->ploidy++] = number;
        row->is_called &= !is_missing(allele);
        row->is_phased |= end < text.length && text.start[end] == '|';
    }
    return true;
}

static void read_fields(Row *row, Format *format) {
    if (!equals(row->columns[FORMAT], format->text)) {
        Text keys = format->text = row->columns[FORMAT];
        for (int i = 0; i < MAX_FIELDS; i++) {
            Text name = keys.length < 0 ? TEXT("") : take_until(&keys, ':');
            for (format->keys[i] = 0; format->keys[i] < KEYS && !equals(name, KEY_NAMES[format->keys[i]]);)
                format->keys[i]++;
        }
    }
    for (int key = 0; key < KEYS; key++) row->fields[key] = TEXT("");
    Text values = row->columns[SAMPLE];
    for (int i = 0; i < MAX_FIELDS && values.length >= 0; i++) row->fields[format->keys[i]] = take_until(&values, ':');
}

static const char *add_block(Parser *parser, const Row *row) {
    Text stated_end = info_value(row->columns[INFO], TEXT("END"));
    int64_t end = parser->origin + whole_number(stated_end);
    if (!stated_end.length) end = row->start + row->columns[REF].length;
    if (end <= row->start) return "its END is not a position at or after its POS";
    if (end > parser->origin + parser->contig_length) return "it ends beyond the reference's contig";
    int64_t depth = whole_number(row->fields[is_missing(row->fields[MIN_DP]) ? DP : MIN_DP]);
    int32_t costs[MAX_PLOIDY + 1] = {0};
    if (is_missing(row->fields[PL])) { /* GATK's ReblockGVCF leaves only GQ. */
        int64_t quality = whole_number(row->fields[GQ]);
        if (quality == MISSING && row->is_called) return "a reference block needs PL or GQ";
        for (int copies = 1; copies <= row->ploidy; copies++) costs[copies] = MIN(copies * MIN(quality, 999), MAX_COST);
    } else if (!read_numbers(row->fields[PL], costs, row->ploidy + 1, MAX_COST) && row->is_called) {
        return WRONG_PL;
    }
    if (depth == MISSING && row->is_called) return "a reference block needs MIN_DP or DP";
    *parser->block++ = (Block){
        .start = row->start,
        .length = end - row->start,
        .depth = MAX(0, MIN(depth, MAX_DEPTH)),
        .one_copy = MAX(0, costs[1] - costs[0]),
        .all_copies = MAX(0, costs[row->ploidy] - costs[0]),
        .ploidy = row->ploidy,
        .is_called = row->is_called && depth > 0,
    };
    return NULL;
}

/* A filter either says that the reads are too few, or that they are not to be believed. */
static Verdict verdict_of(Text filters) {
    if (is_missing(filters)) return UNFILTERED;
    if (equals(filters, TEXT("PASS"))) return PASSED;
    if (equals(filters, TEXT("LowGQ"))) return UNFILTERED; /* The allele is sure, but not its copies. */
    bool has_low_quality = false, is_diluted = false;
    while (filters.length >= 0) {
        Text name = take_until(&filters, ';');
        if (equals(name, TEXT("LowQual")))
            has_low_quality = true;
        else if (equals(name, TEXT("LowQD")))
            is_diluted = true;
        else if (!equals(name, TEXT("LowGQ")) && !equals(name, TEXT("RefCall")) && !equals(name, TEXT("NoCall")))
            return DOUBTED;
    }
    return is_diluted && !has_low_quality ? DOUBTED : WEAK;
}

static bool copy_alleles(const Row *row, Line *line) {
    Text alts = row->columns[ALT];
    char *text = text_of(line);
    for (int i = 0; i < line->allele_count; i++) {
        Text allele = i ? take_until(&alts, ',') : row->columns[REF];
        if (!allele.length) return false;
        if (i && equals(allele, TEXT("*"))) {
            *text++ = '*';
        } else if (!i || !is_other_allele(allele)) {
            for (int64_t at = 0; at < allele.length; at++) {
                char base = allele.start[at] & ~0x20;
                if (base < 'A' || base > 'Z') return false;
                *text++ = base == 'A' || base == 'C' || base == 'G' || base == 'T' ? base : 'N';
            }
        }
        allele_ends_of(line)[i] = text - text_of(line);
    }
    while ((text - (char *)line) % alignof(Line)) *text++ = 0;
    line->size = text - (char *)line;
    return true;
}

/* GATK before 4.1 left GT unphased, and its PID starts with the position of the set. */
static void read_phase(const Row *row, Line *line) {
    Text set = row->fields[is_missing(row->fields[PS]) ? PID : PS];
    int64_t position = whole_number(take_until(&set, '_'));
    line->phase_set = MAX(0, MIN(position, INT32_MAX));
    line->is_phased = row->is_phased;
    if (row->is_phased || row->ploidy != 2 || MIN(row->genotype[0], row->genotype[1])) return;
    bool is_first = equals(row->fields[PGT], TEXT("1|0"));
    if (!is_first && !equals(row->fields[PGT], TEXT("0|1"))) return;
    genotype_of(line)[!is_first] = MAX(row->genotype[0], row->genotype[1]);
    genotype_of(line)[is_first] = 0;
    line->is_phased = true;
}

static void read_annotations(const Row *row, Line *line) {
    Text mapq = info_value(row->columns[INFO], TEXT("RAW_MQandDP"));
    int64_t squared = whole_number(take_until(&mapq, ',')), count = whole_number(mapq);
    if (squared != MISSING && count != MISSING) line->squared_mapq = squared, line->mapq_count = MIN(count, MAX_DEPTH);
    if (!read_numbers(row->fields[SB], line->strands, 4, MAX_DEPTH)) memset(line->strands, 0, sizeof line->strands);
    int64_t quality = whole_number(info_value(row->columns[INFO], TEXT("AQ")));
    line->verdict = verdict_of(row->columns[FILTER]);
    line->artefact_quality = line->verdict == DOUBTED ? 0 : quality == MISSING ? NO_DOUBT : MIN(quality, NO_DOUBT);
}

/* QUAL is what is left of the reference's cost after the prior. DeepVariant's PL has it already, so that gives 0. */
static int32_t prior_of(const Line *line, Text quality) {
    int64_t left = whole_number(take_until(&quality, '.'));
    if (!line->genotype_count || left == MISSING) return USUAL_PRIOR;
    return MAX(0, MIN(costs_of(line)[0] - left, HIGHEST_PRIOR));
}

static const char *read_values(const Row *row, Line *line) {
    for (int i = 0; i < row->ploidy; i++)
        if ((genotype_of(line)[i] = row->genotype[i]) >= line->allele_count)
            return "its GT names an allele that it lacks";
    if (line->genotype_count && !read_numbers(row->fields[PL], costs_of(line), line->genotype_count, MAX_COST))
        return WRONG_PL;
    int32_t least = MAX_COST, depth = 0;
    for (int32_t i = 0; i < line->genotype_count; i++) least = MIN(least, costs_of(line)[i]);
    for (int32_t i = 0; i < line->genotype_count; i++) costs_of(line)[i] -= least;
    if (is_missing(row->fields[AD]))
        memset(depths_of(line), 0, line->allele_count * sizeof(int32_t));
    else if (!read_numbers(row->fields[AD], depths_of(line), line->allele_count, MAX_DEPTH))
        return "its AD does not have a number for each allele";
    for (int i = 0; i < line->allele_count; i++) depth += depths_of(line)[i];
    int64_t stated = whole_number(row->fields[DP]);
    line->depth = MIN(stated == MISSING ? depth : stated, MAX_DEPTH);
    line->is_called = row->is_called && (stated || depth);
    return NULL;
}

/* DeepVariant gives <*> a PL that stands for none. It gets that of a reference block of the line's depth. */
static void price_other_allele(Line *line) {
    uint8_t genotype[MAX_PLOIDY] = {0}, other = line->allele_count - 1;
    for (int32_t i = 0; i < line->genotype_count; i++, next_genotype(genotype, line->ploidy))
        if (genotype[line->ploidy - 1] == other && costs_of(line)[i] == PLACEHOLDER)
            costs_of(line)[i] = MIN(PLACEHOLDER, line->depth * (genotype[0] == other ? PER_WRONG_READ : PER_READ));
}

static int64_t count_items(Text list) {
    int64_t count = 1;
    for (int64_t at = 0; at < list.length; at++) count += list.start[at] == ',';
    return count;
}

static const char *add_line(Parser *parser, const Row *row) {
    Text alts = row->columns[ALT];
    int64_t allele_count = 1 + count_items(alts);
    if (allele_count > MAX_LINE_ALLELES) return "it has more than 64 alleles";
    int32_t genotype_count = count_genotypes(allele_count, row->ploidy);
    if (genotype_count > MAX_LINE_GENOTYPES) return "its alleles make more than 65,536 genotypes";
    if (count_items(row->fields[PL]) != genotype_count) {
        if (row->is_called) return is_missing(row->fields[PL]) ? "a variant needs PL" : WRONG_PL;
        genotype_count = 0;
    }
    Line *line = memset(parser->line, 0, sizeof(Line));
    line->start = row->start, line->room = MAX(0, MIN(row->start - parser->variants_end, MAX_SHIFT));
    line->ploidy = row->ploidy, line->allele_count = allele_count, line->genotype_count = genotype_count;
    const char *problem = read_values(row, line);
    if (problem) return problem;
    if (!copy_alleles(row, line)) return "an allele is neither bases, nor *, <*> or <NON_REF>";
    if (end_of(line) > parser->origin + parser->contig_length) return "it ends beyond the reference's contig";
    if (alts.length > 3 && equals((Text){alts.start + alts.length - 3, 3}, TEXT("<*>"))) price_other_allele(line);
    line->prior = prior_of(line, row->columns[QUAL]);
    read_phase(row, line);
    read_annotations(row, line);
    if (line->is_called && copies_in(line, 0) < line->ploidy)
        parser->variants_end = MAX(parser->variants_end, end_of(line));
    parser->line += line->size;
    return NULL;
}

static const char *add_row(Parser *parser, Text rest, Format *format) {
    Row row;
    for (int column = POS; column < COLUMNS; column++) {
        if (rest.length < 0) return "it has fewer than 10 columns";
        row.columns[column] = take_until(&rest, '\t');
    }
    if (rest.length >= 0) return "it has more than 10 columns";
    int64_t position = whole_number(row.columns[POS]);
    if (position < 1) return "its POS is not a position";
    if (position > parser->contig_length) return "it lies beyond the reference's contig";
    row.start = parser->origin + position - 1;
    if (row.start < parser->last_start) return "it lies before the line above, so the file is not sorted";
    parser->last_start = row.start;
    read_fields(&row, format);
    if (!read_genotype(row.fields[GT], &row)) return "its GT is not a genotype of at most 32 alleles";
    bool is_block = is_other_allele(row.columns[ALT]) || is_missing(row.columns[ALT]);
    return is_block ? add_block(parser, &row) : add_line(parser, &row);
}

const char *parse_text(Parser *parser, const char *text, const char *end) {
    Format format = {{"", -1}};
    for (const char *line_end; text < end; text = line_end + 1, parser->line_number++) {
        line_end = memchr(text, '\n', end - text);
        Text rest = {text, line_end - text};
        while (rest.length && (uint8_t)text[rest.length - 1] <= ' ') rest.length--;
        if (!rest.length) continue;
        if (!equals(take_until(&rest, '\t'), parser->contig)) break;
        if ((parser->problem = add_row(parser, rest, &format))) break;
    }
    return text;
}

/* A gVCF's lines as they wait between the two stages. Places count along all contigs end to end, from 0.
 *
 * A cost is a likelihood in Phred units, as in PL.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

enum {
    MAX_PLOIDY = 32,
    MAX_LINE_ALLELES = 64,
    MAX_LINE_GENOTYPES = 1 << 16,
    MAX_COST = UINT16_MAX,
    /* How far an indel is moved to the left of its line. */
    MAX_SHIFT = 256,
    NO_DOUBT = MAX_COST,
};

/* A stretch in which a sample has no variant. */
typedef struct {
    int64_t start;
    int32_t length, depth;
    uint16_t one_copy, all_copies; /* the costs of having another allele */
    uint16_t ploidy, is_called;
} Block;

/* What the sample's own caller made of a line. */
typedef enum { UNFILTERED, PASSED, WEAK, DOUBTED } Verdict;

typedef struct {
    int64_t start;
    double squared_mapq;
    int32_t size; /* in bytes, with the values */
    int32_t mapq_count, strands[4];
    int32_t room; /* the bases before it that no other variant of the sample has, up to MAX_SHIFT */
    int32_t depth, phase_set;
    int32_t prior; /* what the caller charged for there being a variant */
    int32_t artefact_quality;
    int32_t genotype_count;
    uint8_t ploidy, allele_count, verdict;
    bool is_called, is_phased;
    /* GT, AD, PL, the ends of the alleles, and their text. <NON_REF> has none. */
    int32_t values[];
} Line;

static inline int32_t *genotype_of(const Line *line) { return (int32_t *)line->values; }
static inline int32_t *depths_of(const Line *line) { return genotype_of(line) + line->ploidy; }
static inline int32_t *costs_of(const Line *line) { return depths_of(line) + line->allele_count; }
static inline int32_t *allele_ends_of(const Line *line) { return costs_of(line) + line->genotype_count; }
static inline char *text_of(const Line *line) { return (char *)(allele_ends_of(line) + line->allele_count); }
static inline const Line *next_line(const Line *line) { return (const Line *)((const char *)line + line->size); }

typedef struct {
    const char *start;
    int64_t length;
} Text;

static inline Text allele_of(const Line *line, int allele) {
    int32_t start = allele ? allele_ends_of(line)[allele - 1] : 0;
    return (Text){text_of(line) + start, allele_ends_of(line)[allele] - start};
}

static inline int64_t end_of(const Line *line) { return line->start + allele_ends_of(line)[0]; }

static inline int copies_in(const Line *line, int allele) {
    int copies = 0;
    for (int i = 0; i < line->ploidy; i++) copies += line->is_called && genotype_of(line)[i] == allele;
    return copies;
}

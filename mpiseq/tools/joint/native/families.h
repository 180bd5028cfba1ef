/* Whether a child's genotype follows from its parents'. */
#pragma once

#include "site.h"

/* Of a stretch of the genome. The pseudoautosomal regions count as autosomes. */
typedef enum { AUTOSOME, CHROMOSOME_X, CHROMOSOME_Y, MITOCHONDRION } Chromosome;

enum { ABSENT = -1, MALE = 1, FEMALE = 2, SURE_DE_NOVO = 10 };

typedef struct {
    int32_t child, father, mother; /* samples */
    int32_t sex; /* the child's, as in a PED file */
    int32_t ploidy_tells; /* whether the male who decides is called with one X, so that two mean a shared stretch */
} Trio;

typedef struct {
    int64_t sites, errors, de_novo;
} TrioCounts;

/* Notes the verdict in the child's call, and adds it to the counts. */
void check_trio(const Site *site, Chromosome chromosome, const Trio *trio, TrioCounts *counts);

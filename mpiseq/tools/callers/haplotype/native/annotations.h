/* The counts and tests of bias that hard filters use, by the definitions in GATK's documentation. */
#pragma once

#include "site.h"

enum { UNINFORMATIVE = -1 };

/* What one fragment says of a site. */
typedef struct {
    int32_t allele; /* or UNINFORMATIVE */
    int32_t from_end;
    int32_t mapq;
    bool is_reverse;
} Vote;

/* Reorders the votes. */
void annotate(Vote *votes, int32_t count, Site *site);

/* The Phred-scaled, two-sided p of Fisher's exact test. */
double fisher_strand(const int32_t table[2][2]);

/* Called events whose VCF lines would overlap, and the alleles that they make. */
#pragma once

#include "haplotypes.h"
#include "site.h"

enum { OTHER_ALLELE = -1 };

typedef struct {
    Span span;
    EventSet touching; /* all candidates that lie in the span, called or not */
    EventSet alleles[MAX_ALLELES];
    int32_t allele_count;
    int8_t allele_of[MAX_HAPLOTYPES]; /* or OTHER_ALLELE */
} Locus;

/* Takes the first locus out of `called`. */
Locus take_locus(const Explanation *explanation, EventSet *called);

/* Gives the site the listed alleles. Returns false if two are the same bases, as when events cancel. */
bool spell_alleles(Arena *results, const Explanation *explanation, const Locus *locus, const bool *is_listed,
                   Site *site);

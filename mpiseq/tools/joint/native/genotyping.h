/* Genotypes, with the cohort's allele frequencies as their prior. */
#pragma once

#include "site.h"

/* Call once, before all else. */
void prepare_chances(void);

Genotypes *tabulate_genotypes(Arena *arena, int ploidy);

/* Gives each weighed call its genotype and quality, and the site its counts of copies. */
void genotype_site(Site *site);

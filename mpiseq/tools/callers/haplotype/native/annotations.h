/* The counts and tests of bias that hard filters use, by the definitions in GATK's documentation. */
#pragma once

#include "evidence.h"

/* The evidence is that of the site's listed alleles. */
void annotate(Arena *arena, const Evidence *evidence, Site *site);

/* What each sample's records say of a site's alleles. */
#pragma once

#include "site.h"

/* Moves the track on to `place`, and gives the call its records and ploidy. Returns whether a deletion covers it. */
bool find_records(Track *track, int64_t place, Call *call);

/* `scratch` has room for MAX_LINE_GENOTYPES. */
void weigh_records(const Site *site, Call *call, int32_t *scratch);

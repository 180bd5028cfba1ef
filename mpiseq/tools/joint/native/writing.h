/* A site's line. */
#pragma once

#include "site.h"

Text reference_of(const Site *site);

/* No line is longer. */
size_t room_for(const Site *site, Text contig);

/* Returns the end of the line. */
char *write_site(char *text, const Site *site, Text contig, bool has_families);

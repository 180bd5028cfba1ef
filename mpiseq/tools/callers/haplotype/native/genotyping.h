/* From a window's best haplotypes to its sites. */
#pragma once

#include "haplotypes.h"
#include "site.h"

/* Links the sites that start in the core at `*last`, in memory from `results`. Returns the new end of the list. */
Site **add_sites(Arena *arena, const Explanation *explanation, Arena *results, Site **last);

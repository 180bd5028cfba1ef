/* Chooses the haplotypes of a sample that may have many, in any shares: a polyploid, a pool or a virus. */
#pragma once

#include "haplotypes.h"

/* It only names them, the commonest first. Each site then weighs its alleles afresh. */
void choose_mixture(Arena *arena, Explanation *explanation);

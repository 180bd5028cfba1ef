/* The rival of a real allele: a place at which some kind of read goes wrong far more often than elsewhere. */
#pragma once

#include "evidence.h"

typedef struct {
    Artefact likeliest;
    int32_t cost; /* of any artefact, less that of the allele being real */
} Doubt;

/* The allele is real if the sample has these `shares`, which costs `prior` more than its not having the allele. */
Doubt doubt_allele(Arena *arena, const Evidence *evidence, const Rates *rates, Shares shares, int allele,
                   int32_t prior);

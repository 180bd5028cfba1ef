/* Spells an assembled sequence as events, by global alignment with affine gaps (Gotoh 1982). */
#pragma once

#include "sightings.h"

/* `bases` stand in the place of `replaced`. They become one more witness, which stands for `reads` reads. */
void sight_differences(Sightings *sightings, const Pile *pile, Span replaced, const uint8_t *bases,
                       int32_t length, int32_t reads);

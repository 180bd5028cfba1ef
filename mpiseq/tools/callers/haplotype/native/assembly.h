/* Local assembly: the paths through a de Bruijn graph of the reads that leave the reference and return to it. */
#pragma once

#include "sightings.h"
#include "window.h"

/* Each path is a witness of the events by which it differs from the reference. */
void assemble(Sightings *sightings, const Window *window);

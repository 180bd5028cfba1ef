/* From a gVCF's text to its blocks and lines. */
#pragma once

#include "records.h"

/* A record is at most this many times as long as its text. */
enum { MAX_GROWTH = 16 };

typedef struct {
    Text contig;
    int64_t origin, contig_length;
    int64_t last_start, variants_end;
    int64_t line_number;
    Block *block; /* where the next ones go */
    char *line;
    const char *problem;
} Parser;

/* `text` ends with a newline. Stops before a line of another contig, or one that has a problem. */
const char *parse_text(Parser *parser, const char *text, const char *end);

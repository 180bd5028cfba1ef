/* Inflating gzip (RFC 1952) from any block on, before the text in front of that block is known.
 *
 * The output is 16-bit symbols. One below 256 is a byte of text. 256 + i stands for byte i of the unknown window,
 * and is copied by matches like any other (Kerbiriou and Chikhi, 2019). */
#pragma once

#include "bits.h"

enum { WINDOW = 32768 };

/* The start of a block, or a place between members. */
typedef struct {
    int64_t bit;
    bool is_between_members;
} Place;

typedef struct {
    int64_t end; /* Of the member's symbols. */
    int64_t crc, size;
} Trailer;

/* It only ever advances by whole blocks, so that it can go on after any `Halt`. */
typedef struct {
    Place place;
    uint16_t *symbols; /* They begin with those of the window. */
    int64_t size, capacity;
    int64_t earliest; /* The first symbol that a match may copy. */
    Trailer *trailers;
    int64_t members, most_members;
} Span;

typedef enum { ARRIVED, NEEDS_INPUT, FULL, INVALID } Halt;

/* The first landmark in [bit, stop): a place that can be recognised without reading up to it. Other bits may look
 * like one. The result's bit is -1 if there is none. */
Place find_landmark(Input input, int64_t bit, int64_t stop);

/* Go on to the first landmark at or after the bit `stop`. */
Halt inflate_until(Span *span, Input input, int64_t stop);

/* `bytes` has the byte for every symbol. */
void resolve(const uint16_t *symbols, int64_t size, const uint8_t *bytes, uint8_t *text);

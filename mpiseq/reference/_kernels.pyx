"""Per-base and per-row loops of index building and conversion.

A symbol is a base's code, 0 to 3, or NO_BASE. A block is a row of eight uint64 that covers 64 rows of the
Burrows-Wheeler transform (BWT): each base's count before the block, then its bit mask, first row on top.
"""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    int popcount "__builtin_popcountll"(unsigned long long) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil


cpdef enum:
    NO_BASE = 4

cdef enum:
    LANES = 32

cdef uint8_t[256] CODES = [b"ACGT".find(letter) if letter in b"ACGT" else NO_BASE for letter in range(256)]


cdef check(bint condition):
    if not condition:
        raise ValueError("the arrays' sizes do not agree")


cdef inline uint8_t packed_four(const uint8_t* bases) noexcept nogil:
    return CODES[bases[0]] << 6 | CODES[bases[1]] << 4 | CODES[bases[2]] << 2 | CODES[bases[3]]


cdef inline bint any_ambiguous(const uint8_t* bases) noexcept nogil:
    """Of four."""
    return (CODES[bases[0]] | CODES[bases[1]] | CODES[bases[2]] | CODES[bases[3]]) & NO_BASE


def pack_bases(const uint8_t[::1] bases, uint8_t[::1] pac, int64_t start, uint64_t random_state):
    """Add bases to a zeroed `.pac` from position `start`, and return the new state of the generator.

    As in bwa, each ambiguous base becomes the two low bits of POSIX's lrand48.
    """
    cdef int64_t index = 0, position, size = bases.shape[0]
    cdef uint8_t code
    check(0 <= start <= 4 * pac.shape[0] - size)
    with nogil:
        while index < size:
            position = start + index
            if position & 3 == 0 and index + 4 <= size and not any_ambiguous(&bases[index]):
                pac[position >> 2] = packed_four(&bases[index])
                index += 4
                continue
            code = CODES[bases[index]]
            if code == NO_BASE:
                random_state = (random_state * 0x5DEECE66DULL + 0xBULL) & 0xFFFFFFFFFFFFULL
                code = random_state >> 17 & 3
            pac[position >> 2] |= code << (6 - 2 * (position & 3))
            index += 1
    return random_state


def ambiguous_runs(const uint8_t[::1] bases):
    """The start and length of each run of one ambiguity code."""
    cdef int64_t start, stop = 0, size = bases.shape[0]
    runs = []
    while True:
        with nogil:
            start = stop
            while start + 4 <= size and not any_ambiguous(&bases[start]):
                start += 4
            while start < size and CODES[bases[start]] != NO_BASE:
                start += 1
            stop = start
            while stop < size and bases[stop] == bases[start]:
                stop += 1
        if start == size:
            return runs
        runs.append((start, stop - start))


def count_strong(const uint8_t[::1] pac):
    """How many of the packed bases are C or G, whose two bits differ."""
    cdef int64_t index, count = 0
    cdef uint8_t differing
    with nogil:
        for index in range(pac.shape[0]):
            differing = pac[index] ^ pac[index] >> 1
            count += (differing & 1) + (differing >> 2 & 1) + (differing >> 4 & 1) + (differing >> 6 & 1)
    return count


def set_masks(const uint8_t[::1] symbols, uint64_t[:, ::1] blocks):
    """Mark the symbols in zeroed blocks."""
    cdef int64_t row
    check(blocks.shape[1] == 8 and symbols.shape[0] <= 64 * blocks.shape[0])
    with nogil:
        for row in range(symbols.shape[0]):
            if symbols[row] < NO_BASE:
                blocks[row >> 6, 4 + symbols[row]] |= 1ULL << (63 - (row & 63))


def set_counts(uint64_t[:, ::1] blocks, uint64_t[::1] counts):
    """Fill in the counts from the masks. `counts` holds each base's count before the blocks, and is advanced."""
    cdef int64_t block
    cdef int base
    check(blocks.shape[1] == 8 and counts.shape[0] == 4)
    with nogil:
        for block in range(blocks.shape[0]):
            for base in range(4):
                blocks[block, base] = counts[base]
                counts[base] += popcount(blocks[block, 4 + base])


cdef inline uint8_t base_at(const uint64_t* block, int64_t row) noexcept nogil:
    cdef int shift = 63 - (row & 63)
    return ((block[5] | block[7]) >> shift & 1) | ((block[6] | block[7]) >> shift & 1) << 1


def read_masks(const uint64_t[:, ::1] blocks):
    """The symbol of each row. Rows with no base read as A."""
    check(blocks.shape[1] == 8)
    result = np.empty(64 * blocks.shape[0], np.uint8)
    cdef uint8_t[::1] symbols = result
    cdef int64_t row
    with nogil:
        for row in range(symbols.shape[0]):
            symbols[row] = base_at(&blocks[row >> 6, 0], row)
    return result


cdef inline int64_t bwt_word(int64_t index) noexcept nogil:
    """Stock bwa keeps 128 bases in 16 words: eight of counts, then eight of 16 bases, first base on top."""
    return 16 * (index >> 7) + 8 + (index >> 4 & 7)


def decode_bwt(const uint32_t[::1] words, int64_t count):
    """The first symbols of a piece of a `.bwt` that starts with a block."""
    check(count > 0 and bwt_word(count - 1) < words.shape[0])
    result = np.empty(count, np.uint8)
    cdef uint8_t[::1] symbols = result
    cdef int64_t index
    with nogil:
        for index in range(count):
            symbols[index] = words[bwt_word(index)] >> (30 - 2 * (index & 15)) & 3
    return result


def encode_bwt(const uint8_t[::1] symbols, uint64_t[::1] counts):
    """A piece of a `.bwt`. `counts` holds each base's count before the piece, and is advanced past it."""
    check(counts.shape[0] == 4 and symbols.shape[0] > 0)
    result = np.zeros(bwt_word(symbols.shape[0] - 1) + 1, np.uint32)
    cdef uint32_t[::1] words = result
    cdef int64_t index
    cdef uint32_t base
    with nogil:
        for index in range(symbols.shape[0]):
            if index & 127 == 0:
                memcpy(&words[index >> 3], &counts[0], 32)
            base = symbols[index] & 3
            counts[base] += 1
            words[bwt_word(index)] |= base << (30 - 2 * (index & 15))
    return result


def fill_samples(
    const uint64_t[:, ::1] blocks,
    const int64_t[::1] bases_below,
    int64_t sentinel,
    uint8_t[::1] high,
    uint32_t[::1] low,
    int64_t start,
    int64_t stop,
):
    """Derive the suffix array at every 8th row from its values at every 32nd. False if they are at odds.

    From each known row in [start, stop), step to the row of the next longer suffix until another known row
    is met. No two walks share a row, so threads may take different ranges. Many walks advance in turn,
    which hides the cache miss that each step costs.
    """
    check(blocks.shape[1] == 8 and bases_below.shape[0] == 5)
    cdef int64_t last_row = bases_below[4]
    check(last_row >> 6 < blocks.shape[0] and last_row >> 3 < min(high.shape[0], low.shape[0]))
    check(0 <= start and start % 32 == 0 and stop <= last_row + 1)
    cdef int64_t[LANES] rows, positions
    cdef int64_t row, position
    cdef const uint64_t* block
    cdef int lane = 0, walking = 0, base
    cdef bint sound = True, arrived
    with nogil:
        while sound and (walking or start < stop):
            while walking < LANES and start < stop:
                rows[walking] = start
                positions[walking] = <int64_t>high[start >> 3] << 32 | low[start >> 3]
                walking += 1
                start += 32
            if lane >= walking:
                lane = 0
            row, position = rows[lane], positions[lane]
            if row == sentinel or position == 0:
                arrived, sound = True, row == sentinel and position == 0
            else:
                block = &blocks[row >> 6, 0]
                base = base_at(block, row)
                row = 1 + bases_below[base] + block[base] + popcount(block[4 + base] >> 1 >> (63 - (row & 63)))
                position -= 1
                arrived = row & 31 == 0
                if not 0 < row <= last_row:
                    arrived, sound = True, False
                elif arrived:
                    sound = position == <int64_t>high[row >> 3] << 32 | low[row >> 3]
                elif row & 7 == 0:
                    high[row >> 3] = position >> 32
                    low[row >> 3] = <uint32_t>position
            if arrived:
                walking -= 1
                rows[lane], positions[lane] = rows[walking], positions[walking]
            else:
                prefetch(&blocks[row >> 6, 0])
                prefetch(&blocks[row >> 6, 7])
                rows[lane], positions[lane] = row, position
                lane += 1
    return sound

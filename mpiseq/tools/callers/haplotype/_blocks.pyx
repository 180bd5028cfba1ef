"""Cuts bases into a gVCF's reference blocks, and writes their lines. A genome has tens of millions."""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.math cimport log
from libc.string cimport memcpy

cdef enum:
    MOST_LINE_BYTES = 140  # Without the contig's name, and without GT and PL.
    MOST_BYTES_PER_COPY = 13


cdef inline int32_t likelihood(const int32_t* confidence, int copies) noexcept nogil:
    """Where another genotype is likelier than the reference, which was still the call, its PL is 0 too."""
    return max(confidence[1 + copies] - confidence[1] + 5, 0) // 10


cdef inline int32_t median(const int32_t* confidence, int64_t count, int32_t lowest, int32_t highest) noexcept nogil:
    """The upper median of the depths, by halving their range."""
    cdef int32_t middle, at_most
    cdef int64_t base
    while lowest < highest:
        middle, at_most = lowest + (highest - lowest) // 2, 0
        for base in range(count):
            at_most += confidence[4 * base] <= middle
        if at_most > count // 2:
            highest = middle
        else:
            lowest = middle + 1
    return lowest


def cut(
    const int32_t[:, ::1] confidence,
    const uint8_t[::1] wanted,
    const uint8_t[::1] band_of_quality,
    int64_t grid,
):
    """A row for each block: its start, end, median depth, GQ, lowest depth, and the PL of one and all copies."""
    cdef int64_t size = wanted.shape[0], start, end = 0, cell_end, count = 0
    cdef int32_t top_quality = band_of_quality.shape[0] - 1
    cdef int32_t shallowest, deepest, one, every, least_one, least_every
    cdef uint8_t band = 0, own_band
    cdef const int32_t* base
    if confidence.shape[0] != size or confidence.shape[1] != 4:
        raise ValueError("each base needs a confidence")
    result = np.empty((size, 7), np.int32)
    cdef int32_t[:, ::1] rows = result
    with nogil:
        while end < size:
            start = end
            if not wanted[start]:
                end += 1
                continue
            cell_end = min(size, start - start % grid + grid)
            shallowest = least_one = least_every = INT32_MAX
            deepest = 0
            while end < cell_end and wanted[end]:
                base = &confidence[end, 0]
                one, every = likelihood(base, 1), likelihood(base, 2)
                own_band = band_of_quality[min(one, every, top_quality)]
                if end > start and own_band != band:
                    break
                band = own_band
                shallowest, deepest = min(shallowest, base[0]), max(deepest, base[0])
                least_one, least_every = min(least_one, one), min(least_every, every)
                end += 1
            rows[count, 0], rows[count, 1] = start, end
            rows[count, 2] = median(&confidence[start, 0], end - start, shallowest, deepest)
            rows[count, 3], rows[count, 4] = min(least_one, least_every, top_quality), shallowest
            rows[count, 5], rows[count, 6] = least_one, least_every
            count += 1
    return result[:count]


cdef inline char* put(char* line, const char* text, size_t size) noexcept nogil:
    memcpy(line, text, size)
    return line + size


cdef inline char* put_number(char* line, char separator, int64_t number) noexcept nogil:
    cdef char[20] digits
    cdef int first = 20
    while number or first == 20:
        first -= 1
        digits[first] = c"0" + number % 10
        number //= 10
    line[0] = separator
    return put(line + 1, &digits[first], 20 - first)


cdef inline int32_t of_copies(int copies, int ploidy, int32_t of_one, int32_t of_all) noexcept nogil:
    """A PL between the two that were measured, as if every read showed the reference."""
    if copies == 1:
        return of_one
    return <int32_t>min(of_one * log(1 - <double>copies / ploidy) / log(1 - 1.0 / ploidy), max(of_one, of_all))


def lines(bytes contig, int64_t origin, const uint8_t[::1] bases, const int32_t[:, ::1] blocks, int ploidy):
    """The text of the rows that `cut` gave for `bases`, and the offsets of its lines."""
    cdef int64_t count = blocks.shape[0], block
    cdef bytes alleles = b"\t<NON_REF>\t.\t.\tEND", sample = b"\tGT:DP:GQ:MIN_DP:PL\t" + b"/".join([b"0"] * ploidy)
    cdef const char* name_text = contig
    cdef const char* alleles_text = alleles
    cdef const char* sample_text = sample
    cdef size_t name_size = len(contig), alleles_size = len(alleles), sample_size = len(sample)
    if blocks.shape[1] != 7 or ploidy < 1 or (count and blocks[count - 1, 1] > bases.shape[0]):
        raise ValueError("the blocks are not those of these bases")
    cdef size_t line_size = name_size + MOST_LINE_BYTES + MOST_BYTES_PER_COPY * ploidy
    text, offsets = np.empty(count * line_size + 1, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] room = text
    cdef int64_t[::1] ends = offsets[1:]
    cdef char* line = <char*>&room[0]
    cdef int column, copies
    with nogil:
        for block in range(count):
            line = put_number(put(line, name_text, name_size), b"\t", origin + blocks[block, 0] + 1)
            line = put(put(line, b"\t.\t", 3), <const char*>&bases[blocks[block, 0]], 1)
            line = put_number(put(line, alleles_text, alleles_size), b"=", origin + blocks[block, 1])
            line = put(line, sample_text, sample_size)
            for column in range(2, 5):
                line = put_number(line, b":", blocks[block, column])
            line = put_number(line, b":", 0)
            for copies in range(1, ploidy):
                line = put_number(line, b",", of_copies(copies, ploidy, blocks[block, 5], blocks[block, 6]))
            line = put_number(line, b",", blocks[block, 6])
            line = put(line, b"\n", 1)
            ends[block] = line - <char*>&room[0]
    return text[: offsets[count]].tobytes(), offsets

"""Per-record loops that find SNPs and count their alleles, from the bases that can be trusted."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    LEAST_MAPQ = 30
    LEAST_QUALITY = 20
    END_BASES = 5  # An indel or an adapter so near a read's end shows as mismatches.
    GAP_REACH = 10
    BASES_FOR_A_MISMATCH = 25


cdef int[16] NUMBERS = [-1, 0, 1, -1, 2, -1, -1, -1, 3, -1, -1, -1, -1, -1, -1, -1]


cdef struct Span:
    int64_t start, end


# The reference, in BAM's codes.
cdef struct Stretch:
    const uint8_t* codes
    int64_t start, end


# A walk over the bases that a read aligns within a span.
cdef struct Walk:
    int64_t start, end  # Of the present block.
    int64_t lead  # Added to a position there, it gives the base's index.
    int64_t position, base
    int elements_done


cdef inline Walk walk_of(const Record* record) noexcept nogil:
    return Walk(0, 0, 0, record.position, 0, 0)


cdef inline bint step(const Record* record, Span span, Walk* walk) noexcept nogil:
    cdef uint32_t element
    while walk.elements_done < record.cigar_count:
        element = cigar_at(record, walk.elements_done)
        walk.elements_done += 1
        walk.start, walk.lead = max(walk.position, span.start), walk.base - walk.position
        walk.position += (element >> 4) * consumes_reference(element)
        walk.base += (element >> 4) * consumes_read(element)
        walk.end = min(walk.position, span.end, record.length - walk.lead)
        if consumes_read(element) and walk.start < walk.end:
            return True
    return False


cdef inline bint is_usable(const Record* record) noexcept nogil:
    return (
        not record.flag & (UNMAPPED | SECONDARY | SUPPLEMENTARY | QC_FAIL | DUPLICATE)
        and record.mapq >= LEAST_MAPQ
        and record.length > 0
    )


cdef inline Span own_span(const Record* record, const Stretch* reference) noexcept nogil:
    """Mates part their fragment at the start of the reverse one. So no base counts twice, and no adapter does."""
    cdef Span span = Span(record.position + END_BASES, reference_end(record) - END_BASES)
    if record.flag & PROPER_PAIR and record.mate_contig == record.contig:
        if record.flag & (REVERSE | MATE_REVERSE) == REVERSE:
            span.start = max(span.start, <int64_t>record.mate_position + END_BASES)
        elif record.flag & (REVERSE | MATE_REVERSE) == MATE_REVERSE:
            span.end = min(span.end, <int64_t>record.mate_position + END_BASES)
    return Span(max(span.start, reference.start), min(span.end, reference.end))


cdef inline bint is_clear(const Record* record) noexcept nogil:
    """Whether most of its bases have a good quality, and its mate does not contradict its place."""
    cdef const uint8_t* qualities = qualities_of(record)
    cdef int index, good = 0
    for index in range(record.length):
        good += qualities[index] >= LEAST_QUALITY
    return 3 * <int64_t>good >= 2 * <int64_t>record.length and record.flag & (PAIRED | PROPER_PAIR) != PAIRED


cdef inline int64_t find_mismatches(
    const Record* record, Span span, const Stretch* reference, int64_t* found
) noexcept nogil:
    """Their number, or -1 if they are too many for a read of this place. Each is 4 x position + base."""
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record)
    cdef const uint8_t* codes = reference.codes - reference.start
    cdef int64_t position, count = 0, most = 2 + record.length // BASES_FOR_A_MISMATCH
    cdef uint8_t code
    cdef Walk walk = walk_of(record)
    while step(record, span, &walk):
        for position in range(walk.start, walk.end):
            code = base_at(bases, position + walk.lead)
            if code == codes[position] or qualities[position + walk.lead] < LEAST_QUALITY:
                continue
            if NUMBERS[code] >= 0 and NUMBERS[codes[position]] >= 0:
                if count == most:
                    return -1
                if found:
                    found[count] = 4 * position + NUMBERS[code]
                count += 1
    return count


cdef inline int64_t find_gaps(const Record* record, Span* found) noexcept nogil:
    cdef int64_t position = record.position, count = 0, length
    cdef uint32_t element
    cdef int index
    for index in range(record.cigar_count):
        element = cigar_at(record, index)
        length = (element >> 4) * consumes_reference(element)
        if element & 0xF in (INSERTION, DELETION):
            found[count] = Span(position - GAP_REACH, position + length + GAP_REACH)
            count += 1
        position += length
    return count


def survey(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] chosen, bytes codes, int64_t origin):
    cdef Stretch reference = Stretch(codes, origin, origin + len(codes))
    cdef Py_ssize_t i, elements = 1, bases = 1, mismatch_count = 0, trusted_count = 0, doubt_count = 0
    cdef const Record* record
    cdef int64_t found
    cdef Span span
    cdef Walk walk
    for i in range(chosen.shape[0]):
        record = record_at(data, offsets[chosen[i]])
        elements += record.cigar_count + 1
        bases += 2 + record.length // BASES_FOR_A_MISMATCH
    arrays = np.empty(bases, np.int64), np.empty((elements, 2), np.int64), np.empty((elements, 2), np.int64)
    cdef int64_t[::1] mismatches = arrays[0]
    cdef int64_t[:, ::1] trusted = arrays[1], doubts = arrays[2]
    with nogil:
        for i in range(chosen.shape[0]):
            record = record_at(data, offsets[chosen[i]])
            if not is_usable(record):
                continue
            doubt_count += find_gaps(record, <Span*>&doubts[doubt_count, 0])
            if not is_clear(record):
                continue
            span = own_span(record, &reference)
            found = find_mismatches(record, span, &reference, &mismatches[mismatch_count])
            if found < 0:
                doubts[doubt_count, 0], doubts[doubt_count, 1] = span.start, span.end
                doubt_count += 1
                continue
            mismatch_count += found
            walk = walk_of(record)
            while step(record, span, &walk):
                trusted[trusted_count, 0], trusted[trusted_count, 1] = walk.start, walk.end
                trusted_count += 1
    return arrays[0][:mismatch_count], arrays[1][:trusted_count], arrays[2][:doubt_count]


def observe(
    const uint8_t[::1] data,
    const int64_t[::1] offsets,
    const int64_t[::1] chosen,
    bytes codes,
    int64_t origin,
    const int64_t[::1] sites,
    const int64_t[::1] firsts,
    Py_ssize_t most,
):
    cdef Stretch reference = Stretch(codes, origin, origin + len(codes))
    result = np.empty((3, most), np.int64)
    cdef int64_t[:, ::1] seen = result
    cdef Py_ssize_t i, site, count = 0
    cdef const Record* record
    cdef int64_t index
    cdef int number
    cdef Span span
    cdef Walk walk
    with nogil:
        for i in range(chosen.shape[0]):
            record = record_at(data, offsets[chosen[i]])
            if not (is_usable(record) and is_clear(record)):
                continue
            span, walk, site = own_span(record, &reference), walk_of(record), firsts[i]
            if find_mismatches(record, span, &reference, NULL) < 0:
                continue
            while step(record, span, &walk):
                while site < sites.shape[0] and sites[site] < walk.end and count < most:
                    index = sites[site] + walk.lead
                    if sites[site] >= walk.start and qualities_of(record)[index] >= LEAST_QUALITY:
                        number = NUMBERS[base_at(bases_of(record), index)]
                        if number >= 0:
                            seen[0, count], seen[1, count], seen[2, count] = chosen[i], site, number
                            count += 1
                    site += 1
    return result[:, :count]

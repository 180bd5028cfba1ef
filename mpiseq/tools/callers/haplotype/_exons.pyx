"""Cuts spliced records into one record for each exon."""

import numpy as np

from libc.stdint cimport UINT16_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from mpiseq.formats.bam.fields cimport *


cdef inline int count_introns(const Record* record) noexcept nogil:
    cdef int index, count = 0
    for index in range(record.cigar_count):
        count += cigar_at(record, index) & 0xF == SKIP
    return count


cdef void write_exon(const Record* source, int first, int stop, Record* exon) noexcept nogil:
    """The source's CIGAR elements from `first` to `stop`. The other exons' bases become hard clips."""
    cdef int64_t before = 0, after = 0, skipped = 0, bases, base
    cdef uint32_t element
    cdef int index
    memcpy(exon, source, cigar_of(source) - <uint8_t*>source)
    exon.cigar_count = exon.length = 0
    for index in range(source.cigar_count):
        element = cigar_at(source, index)
        bases = (element >> 4) * consumes_read(element)
        if index < first:
            before += bases
            skipped += (element >> 4) * consumes_reference(element)
        elif index < stop:
            exon.length += bases
        else:
            after += bases
    exon.position += skipped
    if exon.template_length > 0:  # It still says where the fragment ends.
        exon.template_length = max(0, exon.template_length - skipped)
    add_element(exon, before, HARD_CLIP)
    for index in range(first, stop):
        element = cigar_at(source, index)
        add_element(exon, element >> 4, element & 0xF)
    add_element(exon, after, HARD_CLIP)
    memset(bases_of(exon), 0, (exon.length + 1) // 2)
    for base in range(exon.length):
        bases_of(exon)[base // 2] |= base_at(bases_of(source), before + base) << 4 * (1 - base % 2)
    memcpy(qualities_of(exon), qualities_of(source) + before, exon.length)
    memcpy(tags_of(exon), tags_of(source), end_of(source) - tags_of(source))
    exon.block_size = tags_of(exon) + (end_of(source) - tags_of(source)) - <uint8_t*>exon - 4


def split(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef Py_ssize_t count = offsets.shape[0] - 1, i, done = 0
    cdef const Record* source
    cdef Record* exon
    cdef int first, stop
    cdef int64_t pieces = 0, size = 0
    cdef int[::1] introns = np.zeros(count + 1, np.intc)
    with nogil:
        for i in range(count):
            source = record_at(data, offsets[i])
            if source.length and source.cigar_count < UINT16_MAX:
                introns[i] = count_introns(source)
            pieces += 1 + introns[i]
            size += (1 + introns[i]) * (offsets[i + 1] - offsets[i] + 8)
    if pieces == count:
        return None
    packed, starts = np.empty(size, np.uint8), np.zeros(pieces + 1, np.int64)
    cdef uint8_t[::1] target = packed
    cdef int64_t[::1] at = starts
    with nogil:
        for i in range(count):
            source, first = record_at(data, offsets[i]), 0
            for stop in range(source.cigar_count + 1):
                if stop < source.cigar_count and not (introns[i] and cigar_at(source, stop) & 0xF == SKIP):
                    continue
                exon = <Record*>&target[at[done]]
                if introns[i]:
                    write_exon(source, first, stop, exon)
                else:
                    memcpy(exon, source, 4 + source.block_size)
                at[done + 1] = at[done] + 4 + exon.block_size
                done, first = done + 1, stop + 1
    return packed[: starts[done]], starts

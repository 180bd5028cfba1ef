"""The pass over all records: where they lie, which take part in realignment, and where their indels are."""

import numpy as np

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef inline int64_t locus_of(const Record* record) noexcept nogil:
    if record.contig < 0:
        return INT64_MAX - 1  # After all others, and before the end of the stream.
    return (<int64_t>record.contig << 32) + record.position


cdef bint has_plain_cigar(const Record* record) noexcept nogil:
    """Matches and indels, with clips only around them."""
    cdef int index, operation
    cdef bint begun = False, ended = False, matched = False
    for index in range(record.cigar_count):
        operation = cigar_at(record, index) & 0xF
        if operation == SOFT_CLIP or operation == HARD_CLIP:
            ended = begun
        elif ended or operation == SKIP or operation == PAD or operation > DIFFERENT:
            return False
        elif cigar_at(record, index) >> 4 == 0:
            return False
        else:
            begun = True
            matched |= operation != INSERTION and operation != DELETION
    return matched


cdef bint takes_part(const Record* record, int max_insert) noexcept nogil:
    if record.flag & (UNMAPPED | SECONDARY | QC_FAIL) or record.mapq == 0:
        return False
    if record.contig < 0 or record.position < 0 or record.length == 0 or qualities_of(record)[0] == 0xFF:
        return False
    if record.flag & PAIRED and not record.flag & MATE_UNMAPPED:
        if record.mate_contig != record.contig or not -max_insert <= record.template_length <= max_insert:
            return False
    return has_plain_cigar(record)


def survey(const uint8_t[::1] data, const int64_t[::1] offsets, int max_span, int max_insert):
    cdef Py_ssize_t i
    cdef int64_t span
    cdef Record* record
    result = np.zeros((3, offsets.shape[0] - 1), np.int64)
    cdef int64_t[:, ::1] rows = result
    with nogil:
        for i in range(rows.shape[1]):
            record = record_at(data, offsets[i])
            span = reference_end(record) - record.position
            rows[0, i] = locus_of(record)
            if span <= max_span and takes_part(record, max_insert):
                rows[1, i] = rows[0, i] + span
            rows[2, i] = <int64_t>name_hash(record)
    return result


def indel_loci(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] ends):
    if ends.shape[0] != offsets.shape[0] - 1:
        raise ValueError("one end per record is needed")
    cdef Py_ssize_t i, count = 0
    cdef int index
    cdef int64_t at
    cdef uint32_t element
    cdef Record* record
    with nogil:
        for i in range(ends.shape[0]):
            count += record_at(data, offsets[i]).cigar_count
    result = np.empty((count, 2), np.int64)
    cdef int64_t[:, ::1] loci = result
    count = 0
    with nogil:
        for i in range(ends.shape[0]):
            record = record_at(data, offsets[i])
            if not ends[i] or record.flag & DUPLICATE:
                continue
            at = locus_of(record)
            for index in range(record.cigar_count):
                element = cigar_at(record, index)
                if element & 0xF == DELETION:
                    loci[count, 0], loci[count, 1] = at, at + (element >> 4)
                    count += 1
                elif element & 0xF == INSERTION and at > locus_of(record):
                    loci[count, 0], loci[count, 1] = at - 1, at + 1
                    count += 1
                if consumes_reference(element):
                    at += element >> 4
    return result[:count].copy()


def split_tags(const uint8_t[::1] record):
    cdef uint8_t* tag = tags_of(record_at(record, 0))
    cdef uint8_t* following
    tags = {}
    while tag < end_of(record_at(record, 0)):
        following = next_tag(tag)
        tags[tag[:2]] = tag[2 : following - tag]
        tag = following
    return tags


def bin_of(int64_t start, int64_t end):
    return bai_bin(start, end)

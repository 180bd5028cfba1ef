"""Per-record loops that prepare reads for a caller."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from mpiseq.formats.bam.fields cimport *


def have_aligned_bases(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef Py_ssize_t i
    cdef int index
    cdef Record* record
    result = np.zeros(offsets.shape[0] - 1, np.bool_)
    cdef uint8_t[::1] aligned = result.view(np.uint8)
    with nogil:
        for i in range(aligned.shape[0]):
            record = record_at(data, offsets[i])
            if record.flag & UNMAPPED or record.contig < 0 or record.position < 0 or not record.length:
                continue
            for index in range(record.cigar_count):
                if consumes_read(cigar_at(record, index)) and consumes_reference(cigar_at(record, index)):
                    aligned[i] |= cigar_at(record, index) >> 4 > 0
    return result


def without_tags(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef Py_ssize_t i
    cdef int64_t size, at = 0
    cdef Record* source
    result = np.empty(data.shape[0], np.uint8)
    cdef uint8_t[::1] target = result
    with nogil:
        for i in range(offsets.shape[0] - 1):
            source = record_at(data, offsets[i])
            size = tags_of(source) - <uint8_t*>source
            (<Record*>memcpy(&target[at], source, size)).block_size = size - 4
            at += size
    return result[:at]


def transplant(
    const uint8_t[::1] data,
    const int64_t[::1] offsets,
    const uint8_t[::1] wanted,
    const uint8_t[::1] without_qualities,
    int32_t contig,
    int32_t origin,
):
    cdef Py_ssize_t count = offsets.shape[0] - 1, i
    cdef int64_t size = 0, at = 0
    cdef Record* source
    cdef Record* record
    if wanted.shape[0] != count or without_qualities.shape[0] != count:
        raise ValueError("one choice per record is needed")
    with nogil:
        for i in range(count):
            if wanted[i]:
                size += tags_of(record_at(data, offsets[i])) - &data[offsets[i]]
    result = np.empty(size, np.uint8)
    cdef uint8_t[::1] target = result
    with nogil:
        for i in range(count):
            if not wanted[i]:
                continue
            source = record_at(data, offsets[i])
            size = tags_of(source) - <uint8_t*>source
            record = <Record*>memcpy(&target[at], source, size)
            at += size
            record.block_size = size - 4
            record.contig = contig
            record.position -= origin
            if record.flag & PAIRED:
                record.flag |= PROPER_PAIR  # htslib drops other pairs, or with -A counts their overlap twice.
            if source.mate_contig == source.contig:
                record.mate_contig = contig
                if source.mate_position >= 0:
                    record.mate_position = max(0, source.mate_position - origin)
            elif source.mate_contig >= 0:
                record.mate_contig = record.mate_position = -1
                record.flag |= MATE_UNMAPPED
            if without_qualities[i] and record.length:
                qualities_of(record)[0] = 0xFF
    return result

"""Per-base loops over the bases that are written as `=`, whose code is 0."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    UNKNOWN = 15


def find(const uint8_t[::1] data, const int64_t[::1] offsets):
    """Whether each record has such a base."""
    cdef Py_ssize_t i, at
    cdef const Record* record
    cdef const uint8_t* bases
    cdef uint8_t seen
    result = np.empty(offsets.shape[0] - 1, np.bool_)
    cdef uint8_t[::1] found = result.view(np.uint8)
    with nogil:
        for i in range(found.shape[0]):
            record = record_at(data, offsets[i])
            bases = bases_of(record)
            seen = record.length & 1 and base_at(bases, record.length - 1) == 0
            for at in range(record.length // 2):
                seen |= (bases[at] < 0x10) | ((bases[at] & 0xF) == 0)
            found[i] = seen
    return result


cdef inline void fill(uint8_t* bases, int64_t index, uint8_t code) noexcept nogil:
    if base_at(bases, index) == 0:
        bases[index >> 1] |= code if index & 1 else code << 4


def expand(
    uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] chosen, const uint8_t[::1] codes, int64_t origin
):
    """`codes` are the reference's from `origin` on. A base that is aligned to none of them becomes N."""
    cdef int64_t i, at, place, step
    cdef int index
    cdef uint32_t element
    cdef Record* record
    with nogil:
        for i in range(chosen.shape[0]):
            record = record_at(data, offsets[chosen[i]])
            at, place = 0, record.position - origin
            for index in range(0 if record.flag & UNMAPPED or not record.length else record.cigar_count):
                element = cigar_at(record, index)
                if consumes_read(element) and consumes_reference(element):
                    for step in range(max(0, -place), min(<int64_t>(element >> 4), codes.shape[0] - place)):
                        fill(bases_of(record), at + step, codes[place + step])
                at += (element >> 4) * consumes_read(element)
                place += (element >> 4) * consumes_reference(element)
            for at in range(record.length):
                fill(bases_of(record), at, UNKNOWN)

"""Per-record loops that match an aligner's records with reads, and mates with each other."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

from mpiseq.formats.bam.fields cimport *


def number(const uint8_t[::1] data, const int64_t[::1] offsets, const uint8_t[::1] text,
           const int64_t[:, ::1] layout, int mates):
    """Each record's template, and the first read that lacks its primary record.

    That is -1 if all is well, and the number of reads if there are records too many.
    """
    cdef int64_t i, read = 0, missing = -1, reads = layout.shape[0]
    cdef int seen = 0, mate_bit, complete = (1 << mates) - 1
    cdef bint is_primary
    cdef Record* record
    result = np.zeros(offsets.shape[0] - 1, np.uint32)
    cdef uint32_t[::1] templates = result
    with nogil:
        for i in range(templates.shape[0]):
            record = record_at(data, offsets[i])
            is_primary = not record.flag & (SECONDARY | SUPPLEMENTARY)
            mate_bit = 2 if mates == 2 and record.flag & READ2 else 1
            # Neighbouring templates may share a name, so a primary record starts the next one.
            if seen == complete and (is_primary or not is_named(record, &text[layout[read, 0]], layout[read, 1])):
                read += mates
                seen = 0
            if (read == reads or (is_primary and seen & mate_bit)
                    or not is_named(record, &text[layout[read, 0]], layout[read, 1])):
                missing = read
                break
            if is_primary:
                seen |= mate_bit
            templates[i] = read // mates
    if missing < 0:
        read += mates * (seen == complete)
        missing = read if read < reads else -1
    return result, missing


cdef inline bint is_named(const Record* record, const uint8_t* name, int64_t size) noexcept nogil:
    return record.name_size == size + 1 and memcmp(name_of(record), name, size) == 0


def strings(const uint8_t[::1] text, const int64_t[:] starts, const int64_t[:] sizes):
    """Stretches of `text` as an array of byte strings."""
    cdef int64_t i, width = np.max(sizes, initial=1)
    result = np.zeros((starts.shape[0], width), np.uint8)
    cdef uint8_t[:, ::1] target = result
    with nogil:
        for i in range(starts.shape[0]):
            memcpy(&target[i, 0], &text[starts[i]], sizes[i])
    return result.view(f"S{width}")[:, 0]


def link_mates(uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] primaries):
    """Say in each record which mate it is, and where the other's primary record lies.

    The records of a read start at its entry in `primaries`. Mates alternate, and a last entry ends them.
    """
    cdef int64_t read, i
    cdef Record* record
    cdef Record* mate
    with nogil:
        for read in range((primaries.shape[0] - 1) & ~1):
            record = <Record*>&data[offsets[primaries[read]]]
            mate = <Record*>&data[offsets[primaries[read ^ 1]]]
            if record.flag & UNMAPPED and not mate.flag & UNMAPPED:
                record.contig, record.position = mate.contig, mate.position
                record.bin = bai_bin(record.position, record.position + 1)
        for read in range((primaries.shape[0] - 1) & ~1):
            mate = <Record*>&data[offsets[primaries[read ^ 1]]]
            for i in range(primaries[read], primaries[read + 1]):
                record = <Record*>&data[offsets[i]]
                record.flag &= ~(MATE_UNMAPPED | MATE_REVERSE)
                record.flag |= PAIRED | (READ2 if read & 1 else READ1)
                record.flag |= (mate.flag & (UNMAPPED | REVERSE)) << 1
                record.mate_contig, record.mate_position = mate.contig, mate.position

# What a record says of its mate and its fragment.

from libc.stdint cimport int64_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    # A record does not say how long its mate is. Trimming can leave it far shorter than this, Illumina's longest read.
    LONGEST_MATE = 320


cdef inline bint has_mate_on_contig(const Record* record) noexcept nogil:
    return record.flag & (PAIRED | MATE_UNMAPPED | SUPPLEMENTARY) == PAIRED and record.mate_contig == record.contig


cdef inline bint has_opposite_mate(const Record* record) noexcept nogil:
    return has_mate_on_contig(record) and (record.flag & REVERSE != 0) != (record.flag & MATE_REVERSE != 0)


cdef inline bint has_mate_nearby(const Record* record) noexcept nogil:
    return (
        has_mate_on_contig(record)
        and record.position - max(2 * <int64_t>record.length, <int64_t>LONGEST_MATE) < record.mate_position
        and record.mate_position < reference_end(record)
    )

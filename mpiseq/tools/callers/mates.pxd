# What a record says of its mate and its fragment.

from libc.stdint cimport int64_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    # A record does not say how long its mate is. Trimming can leave it far shorter than this, Illumina's longest read.
    LONGEST_MATE = 320
    NEAR_END = 10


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


cdef inline int64_t adapter_edge(const Record* record, int64_t fragment_end) noexcept nogil:
    """Where a read that runs up to the fragment's end is cut: there, or short of a gap near it.

    Aligners open such gaps to fit adapter in. The mate begins at that end, and shows any that are real.
    """
    cdef int64_t position = record.position, after, edge = fragment_end
    cdef uint32_t element
    cdef int index
    for index in range(record.cigar_count):
        element = cigar_at(record, index)
        after = position + (element >> 4) * consumes_reference(element)
        if INSERTION <= element & 0xF <= DELETION and position - NEAR_END < fragment_end < after + NEAR_END:
            edge = max(edge, after + 1) if record.flag & REVERSE else min(edge, position - 1)
        position = after
    return edge if record.position <= fragment_end <= position else fragment_end

"""The stretches that records add to the depth."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mpiseq.formats.bam.fields cimport *


cdef packed struct Block:
    int64_t start, end
    uint64_t fragment
    uint8_t mapq
    uint8_t is_whole_read


BLOCK = np.dtype([("start", "i8"), ("end", "i8"), ("fragment", "u8"), ("mapq", "u1"), ("is_whole_read", "u1")])


def aligned_blocks(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef Py_ssize_t i, count = 0
    cdef const Record* record
    cdef int64_t place
    cdef uint64_t fragment
    cdef uint32_t element
    cdef int index
    for i in range(offsets.shape[0] - 1):
        count += record_at(data, offsets[i]).cigar_count
    result = np.empty(count, BLOCK)
    cdef Block[::1] blocks = result
    count = 0
    with nogil:
        for i in range(offsets.shape[0] - 1):
            record = record_at(data, offsets[i])
            if record.flag & (UNMAPPED | SECONDARY | QC_FAIL | DUPLICATE) or record.contig < 0:
                continue
            place, fragment = (<int64_t>record.contig << 32) + record.position, 0
            if record.flag & (PROPER_PAIR | SUPPLEMENTARY) == PROPER_PAIR:
                if record.mate_position < reference_end(record):
                    fragment = name_hash(record) + record.contig
            for index in range(record.cigar_count):
                element = cigar_at(record, index)
                if consumes_read(element) and consumes_reference(element):
                    blocks[count] = Block(place, place + (element >> 4), fragment, record.mapq, record.cigar_count == 1)
                    count += 1
                place += (element >> 4) * consumes_reference(element)
    return result[:count]

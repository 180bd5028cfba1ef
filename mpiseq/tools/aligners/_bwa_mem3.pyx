"""The per-record loops on either side of the embedded aligner."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from mpiseq.formats.bam.fields cimport *

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define LACKS_AVX2() !__builtin_cpu_supports("avx2")
    #else
    #define LACKS_AVX2() 0
    #endif
    """
    bint LACKS_AVX2()


def lacks_avx2():
    """Whether this is an x86 processor without it. Others have their own vector instructions."""
    return LACKS_AVX2()


def read_pairs(pair_type, const uint8_t[::1] text, const int64_t[:, ::1] layout):
    """Every two reads as one `pair_type`. An odd last read gets an empty mate."""
    cdef const char* start = <const char*>&text[0]
    cdef int64_t read, bases, length
    pairs = []
    for read in range(0, layout.shape[0], 2):
        name = start[layout[read, 0] : layout[read, 0] + layout[read, 1]]
        bases, length = layout[read, 0] + layout[read, 1] + 1, layout[read, 2]
        first = start[bases : bases + length]
        first_qualities = start[bases + length + 3 : bases + 2 * length + 3]
        mate_name, second, second_qualities = name, b"", b""
        if read + 1 < layout.shape[0]:
            mate_name = start[layout[read + 1, 0] : layout[read + 1, 0] + layout[read + 1, 1]]
            bases, length = layout[read + 1, 0] + layout[read + 1, 1] + 1, layout[read + 1, 2]
            second = start[bases : bases + length]
            second_qualities = start[bases + length + 3 : bases + 2 * length + 3]
        pairs.append(pair_type(name, first, mate_name, second, first_qualities, second_qualities))
    return pairs


def unpair(const uint8_t[::1] data, const int64_t[::1] offsets):
    """The records of single reads that were aligned as pairs, with every trace of the mate removed."""
    result = np.empty(data.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] target = result
    cdef int64_t i, size = 0
    cdef Record* record
    cdef Record* single
    cdef uint8_t* tag
    with nogil:
        for i in range(offsets.shape[0] - 1):
            record = record_at(data, offsets[i])
            single = <Record*>&target[size]
            memcpy(single, record, tags_of(record) - <uint8_t*>record)
            size += tags_of(record) - <uint8_t*>record
            tag = tags_of(record)
            while tag < end_of(record):
                if not (tag[0] == b"M" and tag[1] in b"CQ"):
                    memcpy(&target[size], tag, next_tag(tag) - tag)
                    size += next_tag(tag) - tag
                tag = next_tag(tag)
            single.block_size = &target[size] - <uint8_t*>single - 4
            single.flag &= UNMAPPED | REVERSE | SECONDARY | SUPPLEMENTARY
            single.mate_contig = single.mate_position = -1
            single.template_length = 0
            if single.flag & UNMAPPED:  # It had taken its mate's place and strand.
                if single.flag & REVERSE:
                    reverse_complement(record, single)
                single.flag = UNMAPPED
                single.contig = single.position = -1
                single.bin = bai_bin(-1, 0)
    return result[:size]


cdef void reverse_complement(const Record* source, Record* target) noexcept nogil:
    cdef const char* complements = b"\0\x08\4\x0c\2\x0a\6\x0e\1\x09\5\x0d\3\x0b\7\x0f"
    cdef int64_t i, last = source.length - 1
    memset(bases_of(target), 0, (source.length + 1) // 2)
    for i in range(source.length):
        bases_of(target)[i >> 1] |= complements[base_at(bases_of(source), last - i)] << (0 if i & 1 else 4)
        qualities_of(target)[i] = qualities_of(source)[last - i]

"""Per-record loops behind the statistics. What counts where follows `samtools stats`."""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from mpiseq.formats.bam.fields cimport *


cdef struct Totals:
    int64_t sequences
    int64_t first_fragments
    int64_t last_fragments
    int64_t mapped
    int64_t mapped_and_paired
    int64_t properly_paired
    int64_t paired
    int64_t duplicated
    int64_t mapq_zero
    int64_t qc_failed
    int64_t secondary
    int64_t supplementary
    int64_t mate_elsewhere
    int64_t bases
    int64_t bases_mapped
    int64_t bases_aligned
    int64_t bases_duplicated
    int64_t mismatches


cdef enum:
    INWARD = 0
    OUTWARD = 1
    OTHER = 2
    INSERT_LIMIT = 8000
    LANES = 8


cdef Totals no_totals
READ_TOTALS = tuple(<dict>no_totals)
LONGEST_INSERT = INSERT_LIMIT


def count_reads(const uint8_t[::1] data, const int64_t[::1] offsets, int64_t[::1] totals, int64_t[:, ::1] inserts):
    cdef Py_ssize_t i
    if totals.nbytes != sizeof(Totals) or inserts.shape[0] != INSERT_LIMIT + 1 or inserts.shape[1] != 3:
        raise ValueError("the tables have the wrong shape")
    with nogil:
        for i in range(offsets.shape[0] - 1):
            count_record(record_at(data, offsets[i]), <Totals*>&totals[0], &inserts[0, 0])


cdef inline void count_record(const Record* record, Totals* totals, int64_t* inserts) noexcept nogil:
    cdef int index
    cdef uint32_t element
    if record.flag & SECONDARY:
        totals.secondary += 1
        return
    totals.supplementary += record.flag & SUPPLEMENTARY != 0
    if not record.length:
        return
    if record.flag & DUPLICATE:
        totals.duplicated += 1
        totals.bases_duplicated += record.length
    if not record.flag & SUPPLEMENTARY:
        count_primary(record, totals, inserts)
    if not record.flag & UNMAPPED:
        totals.mismatches += integer_value(find_tag(record, b"NM"))
        for index in range(record.cigar_count):
            element = cigar_at(record, index)
            if consumes_read(element) and element & 0xF != SOFT_CLIP:
                totals.bases_aligned += element >> 4


cdef inline void count_primary(const Record* record, Totals* totals, int64_t* inserts) noexcept nogil:
    cdef uint16_t flag = record.flag
    cdef int64_t size = min(llabs(record.template_length), <int64_t>INSERT_LIMIT)
    totals.sequences += 1
    totals.bases += record.length
    totals.paired += flag & PAIRED
    totals.qc_failed += flag & QC_FAIL != 0
    totals.first_fragments += not flag & PAIRED or flag & (READ1 | READ2) == READ1
    totals.last_fragments += flag & (PAIRED | READ1 | READ2) == PAIRED | READ2
    if flag & UNMAPPED:
        return
    totals.mapped += 1
    totals.bases_mapped += record.length
    totals.mapq_zero += record.mapq == 0
    if flag & (PAIRED | MATE_UNMAPPED) != PAIRED:
        return
    totals.mapped_and_paired += 1
    totals.properly_paired += flag & PROPER_PAIR != 0
    totals.mate_elsewhere += record.contig != record.mate_contig
    if size or record.contig == record.mate_contig:
        inserts[3 * size + orientation(record)] += 1


cdef inline int orientation(const Record* record) noexcept nogil:
    cdef bint is_reverse = record.flag & REVERSE != 0
    if is_reverse == (record.flag & MATE_REVERSE != 0):
        return OTHER
    if record.position == record.mate_position or is_reverse == (record.position > record.mate_position):
        return INWARD
    return OUTWARD


cdef inline int64_t integer_value(const uint8_t* tag) noexcept nogil:
    """0 if the tag is absent, or no integer."""
    cdef uint32_t bits = 0
    if tag == NULL or tag[2] not in b"cCsSiI":
        return 0
    if tag[2] == b"C":
        return tag[3]
    memcpy(&bits, tag + 3, value_size(tag[2]))
    if tag[2] == b"c":
        return <int8_t>bits
    if tag[2] == b"s":
        return <int16_t>bits
    if tag[2] == b"i":
        return <int32_t>bits
    return bits


def count_qualities(const uint8_t[::1] data, const int64_t[::1] offsets):
    """The bases of primary records, by quality."""
    result = np.zeros(256, np.int64)
    cdef int64_t[::1] total = result
    # Neighbouring bases often have one quality, and an increment of one counter must wait for the last.
    cdef int64_t lanes[LANES][256 + 8]
    cdef Py_ssize_t i, left
    cdef int lane
    cdef uint64_t word
    cdef const Record* record
    cdef const uint8_t* qualities
    with nogil:
        memset(lanes, 0, sizeof(lanes))
        for i in range(offsets.shape[0] - 1):
            record = record_at(data, offsets[i])
            if record.flag & (SECONDARY | SUPPLEMENTARY):
                continue
            qualities, left = qualities_of(record), record.length
            while left >= LANES:
                memcpy(&word, qualities, LANES)
                for lane in range(LANES):
                    lanes[lane][(word >> 8 * lane) & 0xFF] += 1
                qualities += LANES
                left -= LANES
            for lane in range(left):
                lanes[lane][qualities[lane]] += 1
        for i in range(256):
            for lane in range(LANES):
                total[i] += lanes[lane][i]
    return result


def add_depth(const int64_t[::1] starts, const int64_t[::1] ends, int64_t width, int64_t[::1] windows):
    """Share the bases of each half-open span among the windows that it crosses."""
    cdef Py_ssize_t i
    cdef int64_t start, end, stop, window
    if width < 1 or starts.shape[0] != ends.shape[0]:
        raise ValueError("spans need two ends, and windows a width")
    with nogil:
        for i in range(starts.shape[0]):
            start, end = max(starts[i], 0), min(ends[i], width * windows.shape[0])
            window = start // width
            while start < end:
                stop = min(end, (window + 1) * width)
                windows[window] += stop - start
                start = stop
                window += 1

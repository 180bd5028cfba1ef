"""One pass over a window's bases, to tell which columns matter to bcftools."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    # mpileup clamps each base's quality to this range.
    MIN_QUALITY = 4
    MAX_QUALITY = 60
    # A solid base is one that BAQ is unlikely to discount: good, well mapped, and inside a gapless read.
    SOLID_QUALITY = 20
    SOLID_MARGIN = 10
    # A call must overcome a prior of Phred 29.6, and then 3 for each reference base. We ask for less: 25,
    # and 1.5 for each solid one, so BAQ would have to wipe out half of these to hide a call from us.
    PRIOR_PHRED = 25
    # Beyond MAX_SHIFT and MAX_REACH together, a repeat's length makes no difference.
    LONGEST_REPEAT = 2000


cdef packed struct Column:
    # These four hold the change from the column before.
    int32_t reads
    int32_t gapped_reads
    int32_t clipped_reads
    int32_t solid_matches
    int32_t indels  # that follow this column
    int32_t mismatch_quality  # summed
    int32_t indel_reach  # how far from this column those indels could be spelt


cdef inline void add_bases(
    const Record* record, int64_t first, int64_t count, const uint8_t* reference, Column* columns,
    int64_t solid_start, int64_t solid_end, bint gapped,
) noexcept nogil:
    """Add `count` aligned bases from `first` on. All else is relative to the column of the first."""
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record) + first
    cdef int64_t i
    cdef int32_t quality
    cdef bint differs
    solid_start, solid_end = max(solid_start, 0), min(solid_end, count)
    if solid_start < solid_end:
        columns[solid_start].solid_matches += 1
        columns[solid_end].solid_matches -= 1
    for i in range(count):
        differs = base_at(bases, first + i) != reference[i]
        if differs or qualities[i] < SOLID_QUALITY:
            if solid_start <= i < solid_end:
                columns[i].solid_matches -= 1
                columns[i + 1].solid_matches += 1
            if differs and columns[i].mismatch_quality < 1 << 30:
                # Where both mates have a deletion, htslib can add a quality from another column to this one.
                quality = MAX_QUALITY if gapped and record.flag & PAIRED else qualities[i]
                quality = min(quality, record.mapq, <int>MAX_QUALITY)
                columns[i].mismatch_quality += max(quality, <int>MIN_QUALITY)


cdef int32_t indel_reach(const uint8_t* reference, int64_t size, int64_t at, int64_t length) noexcept nogil:
    """An indel slides by at most its length, and then for as long as the reference repeats with that period."""
    cdef int64_t left = at - 1 - length, right = at + length
    while left >= max(0, at - LONGEST_REPEAT) and reference[left] == reference[left + length]:
        left -= 1
    while right < min(size, at + LONGEST_REPEAT) and reference[right] == reference[right - length]:
        right += 1
    return max(at - left, right - at) + 1


cdef void add_read(
    const Record* record, int64_t origin, const uint8_t* reference, Column* columns, int64_t size
) noexcept nogil:
    cdef int64_t start = record.position - origin, end = min(reference_end(record) - origin, size)
    cdef int64_t column = start, base = 0, length, solid_end = end - SOLID_MARGIN
    cdef bint gapped = False, clipped = False
    cdef uint32_t element
    cdef int index
    if not 0 <= start < size or not record.length:
        return
    for index in range(record.cigar_count):
        gapped |= INSERTION <= cigar_at(record, index) & 0xF <= SKIP
        clipped |= cigar_at(record, index) & 0xF == SOFT_CLIP
    columns[start].reads += 1
    columns[end].reads -= 1
    columns[start].gapped_reads += gapped
    columns[end].gapped_reads -= gapped
    columns[start].clipped_reads += clipped
    columns[end].clipped_reads -= clipped

    if gapped or clipped or record.mapq < SOLID_QUALITY:
        solid_end = start
    elif record.mate_contig == record.contig and record.mate_position >= record.position:
        solid_end = min(solid_end, record.mate_position - origin)  # Overlapping mates count once.
    for index in range(record.cigar_count):
        element = cigar_at(record, index)
        length = element >> 4
        if column > size:
            return
        if consumes_read(element) and consumes_reference(element):
            add_bases(
                record, base, min(length, size - column), reference + column, columns + column,
                start + SOLID_MARGIN - column, solid_end - column, gapped,
            )
        elif INSERTION <= element & 0xF <= DELETION and column > start:
            columns[column - 1].indels += 1
            columns[column - 1].indel_reach = max(
                columns[column - 1].indel_reach, indel_reach(reference, size, column, length)
            )
        base += length * consumes_read(element)
        column += length * consumes_reference(element)


_BASE_CODES = bytes.maketrans(b"ACGT", bytes([1, 2, 4, 8]))


def survey(const uint8_t[::1] data, const int64_t[::1] offsets, bytes bases, int64_t origin):
    cdef const uint8_t[::1] reference = bases.translate(_BASE_CODES)
    cdef int64_t size = reference.shape[0], i, reads = 0, gapped = 0, clipped = 0, solid = 0
    cdef uint8_t[::1] memory = np.zeros((size + 1) * sizeof(Column), np.uint8)
    cdef Column* columns = <Column*>&memory[0]
    result = np.zeros((3, size), np.bool_)
    cdef uint8_t[:, ::1] marks = result.view(np.uint8)
    with nogil:
        for i in range(offsets.shape[0] - 1):
            add_read(record_at(data, offsets[i]), origin, &reference[0], columns, size)
        for i in range(size):
            reads += columns[i].reads
            gapped += columns[i].gapped_reads
            clipped += columns[i].clipped_reads
            solid += columns[i].solid_matches
            # mpileup looks at an indel that 2 reads and 5% of all show.
            marks[0, i] = columns[i].mismatch_quality >= PRIOR_PHRED + 1.5 * solid or (
                columns[i].indels >= 2 and columns[i].indels >= 0.049 * reads
            )
            # Its test for partial BAQ, in mplp_realn.
            marks[1, i] = gapped > 0 and (clipped >= 0.2 * reads or (gapped > 1 and gapped >= 0.1 * reads))
            marks[2, i] = columns[i].indels > 0
    candidates, suspicious, before_indels = map(np.flatnonzero, result)
    reaches = np.array([columns[i].indel_reach for i in candidates], np.int64)
    return candidates + origin, reaches, suspicious + origin, before_indels + origin

# A base's covariates, for the kernels that count and apply. covariates.py mirrors the layout.

from libc.stdint cimport int32_t, uint8_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    MIN_QUALITY = 6  # lower qualities are neither counted nor changed
    MAX_QUALITY = 93
    LOW_QUALITY_TAIL = 2
    MAX_CYCLE = 500


# Each read group and quality has a row of cells: one per context, one for no context, one per cycle.
cdef enum:
    NO_CONTEXT = 16
    CYCLE_ZERO = NO_CONTEXT + 1 + MAX_CYCLE
    CELLS = CYCLE_ZERO + MAX_CYCLE + 1


cdef enum:  # in place of a read group's number
    NO_GROUP = -1
    TOO_LONG = -2


cdef struct Read:
    uint8_t padded[MAX_CYCLE + 3]
    uint8_t* bases  # a 4-bit code each, with room for one more at both ends
    uint8_t* previous  # the bases sequenced just before those
    const uint8_t* contexts  # by previous << 4 | base
    int first_cycle  # the cell that the record's first base would have
    int cycle_step


cdef inline bint has_qualities(const Record* record) noexcept nogil:
    return record.length > 0 and qualities_of(record)[0] != 0xFF


cdef inline int group_of(
    const Record* record, const uint8_t[:, ::1] ids, const int32_t[::1] numbers
) noexcept nogil:
    """The number of the record's read group, or why it cannot be recalibrated. `ids` are sorted C strings."""
    if record.length > MAX_CYCLE:
        return TOO_LONG
    cdef Py_ssize_t row = find_read_group(record, ids)
    return NO_GROUP if row < 0 else numbers[row]


cdef inline void load_read(
    Read* read, const Record* record, int start, int stop, const uint8_t[:, ::1] contexts
) noexcept nogil:
    """Take bases `start` to `stop` as the whole read. The record has at most MAX_CYCLE."""
    cdef const uint8_t* packed = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record)
    cdef uint8_t* bases = &read.padded[1]
    cdef bint reverse = record.flag & REVERSE != 0
    cdef int direction = -1 if reverse else 1
    cdef int sign = -1 if record.flag & PAIRED and record.flag & READ2 else 1
    cdef int first = stop - 1 if reverse else start
    cdef Py_ssize_t i, size = (record.length + 1) // 2
    for i in range(size):
        bases[2 * i] = packed[i] >> 4
        bases[2 * i + 1] = packed[i] & 0xF
    read.bases = bases
    read.previous = bases - direction
    read.contexts = &contexts[<int>reverse, 0]
    read.cycle_step = sign * direction
    read.first_cycle = CYCLE_ZERO + sign - first * read.cycle_step
    # The first base after any low-quality start has no context.
    while start <= first < stop and qualities[first] <= LOW_QUALITY_TAIL:
        first += direction
    read.previous[first] = 0


cdef inline int context_cell(const Read* read, Py_ssize_t index) noexcept nogil:
    return read.contexts[read.previous[index] << 4 | read.bases[index]]


cdef inline Py_ssize_t cycle_cell(const Read* read, Py_ssize_t index) noexcept nogil:
    return read.first_cycle + index * read.cycle_step

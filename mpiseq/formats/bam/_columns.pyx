"""Records with like fields side by side, which compress to three quarters of the size.

The columns are the fixed fields, a byte of each record at a time; then CIGARs and tags, names, bases and qualities.
"""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from mpiseq.formats.bam.fields cimport *

cdef enum:
    OTHERS
    NAMES
    BASES
    QUALITIES
    VARIABLE_COLUMNS


cdef inline bint add_sizes(const Record* record, int64_t* sizes) noexcept nogil:
    """False if the record's lengths contradict each other."""
    cdef int64_t length = record.length, bases = (length + 1) // 2
    cdef int64_t others = 4 + <int64_t>record.block_size - <int64_t>sizeof(Record) - record.name_size - bases - length
    sizes[OTHERS] += others
    sizes[NAMES] += record.name_size
    sizes[BASES] += bases
    sizes[QUALITIES] += length
    return length >= 0 and others >= 4 * record.cigar_count


cdef inline void place_columns(uint8_t* start, const int64_t* sizes, uint8_t** columns) noexcept nogil:
    cdef int column
    for column in range(VARIABLE_COLUMNS):
        columns[column] = start
        start += sizes[column]


cdef inline void move(uint8_t* field, int64_t size, uint8_t** column, bint to_column) noexcept nogil:
    if to_column:
        memcpy(column[0], field, size)
    else:
        memcpy(field, column[0], size)
    column[0] += size


cdef inline void move_fields(Record* record, uint8_t** columns, bint to_columns) noexcept nogil:
    move(name_of(record), record.name_size, &columns[NAMES], to_columns)
    move(cigar_of(record), 4 * record.cigar_count, &columns[OTHERS], to_columns)
    move(bases_of(record), (<int64_t>record.length + 1) // 2, &columns[BASES], to_columns)
    move(qualities_of(record), record.length, &columns[QUALITIES], to_columns)
    move(tags_of(record), end_of(record) - tags_of(record), &columns[OTHERS], to_columns)


def split(const uint8_t[::1] data, const int64_t[::1] offsets):
    """The columns, which are as long together as the records."""
    cdef int64_t count = offsets.shape[0] - 1, i, byte
    cdef int64_t[VARIABLE_COLUMNS] sizes = [0, 0, 0, 0]
    cdef uint8_t* columns[VARIABLE_COLUMNS]
    result = np.empty(data.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] target = result
    with nogil:
        for i in range(count):
            add_sizes(record_at(data, offsets[i]), sizes)
        place_columns(&target[count * sizeof(Record)], sizes, columns)
        for i in range(count):
            for byte in range(<int64_t>sizeof(Record)):
                target[byte * count + i] = data[offsets[i] + byte]
            move_fields(record_at(data, offsets[i]), columns, True)
    edges = [0, count * sizeof(Record)]
    for size in sizes:
        edges.append(edges[len(edges) - 1] + size)
    return [result[start:stop] for start, stop in zip(edges, edges[1:])]


def join(const uint8_t[::1] packed, int64_t count):
    """The packed records, from their columns end to end. Raises ValueError if the lengths do not add up."""
    cdef int64_t size = packed.shape[0], at = 0, i, byte
    cdef int64_t[VARIABLE_COLUMNS] sizes = [0, 0, 0, 0]
    cdef uint8_t* columns[VARIABLE_COLUMNS]
    cdef Record fixed
    if not 0 <= count <= size // <int64_t>sizeof(Record):
        raise ValueError("the columns are too short for their records")
    result = np.empty(size + 1, np.uint8)
    cdef uint8_t[::1] target = result
    with nogil:
        for i in range(count):
            for byte in range(<int64_t>sizeof(Record)):
                (<uint8_t*>&fixed)[byte] = packed[byte * count + i]
            if not add_sizes(&fixed, sizes) or 4 + <int64_t>fixed.block_size > size - at:
                at = -1
                break
            memcpy(&target[at], &fixed, sizeof(Record))
            at += 4 + <int64_t>fixed.block_size
    if at != size:
        raise ValueError("the columns do not match their records")
    with nogil:
        if count:
            place_columns(<uint8_t*>&packed[0] + count * sizeof(Record), sizes, columns)
        at = 0
        for i in range(count):
            move_fields(<Record*>&target[at], columns, False)
            at += 4 + <int64_t>(<Record*>&target[at]).block_size
    return result[:size]

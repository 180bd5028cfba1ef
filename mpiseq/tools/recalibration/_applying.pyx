"""Copies records with new base qualities."""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from mpiseq.formats.bam.fields cimport *
from mpiseq.tools.recalibration.covariates cimport *


def copy_with_tags(const uint8_t[::1] data, const int64_t[::1] offsets, bint keep_original):
    cdef Py_ssize_t count = offsets.shape[0] - 1, i
    cdef int64_t size = offsets[count] - offsets[0]
    if keep_original:
        with nogil:
            for i in range(count):
                size += record_at(data, offsets[i]).length + 4
    result = np.empty(size, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] target = result[0]
    cdef int64_t[::1] starts = result[1]
    with nogil:
        for i in range(count):
            starts[i + 1] = starts[i] + copy(record_at(data, offsets[i]), &target[starts[i]], keep_original)
    return result[0][: starts[count]], result[1]


cdef int64_t copy(const Record* record, uint8_t* target, bint add_original) noexcept nogil:
    cdef const uint8_t* uncopied = <const uint8_t*>record
    cdef const uint8_t* qualities = qualities_of(record)
    cdef uint8_t* tag = tags_of(record)
    cdef uint8_t* at = target
    cdef Py_ssize_t i, length = record.length
    if not has_qualities(record):
        memcpy(target, record, record.block_size + 4)
        return record.block_size + 4
    while tag < end_of(record):
        if tag[0] == b"B" and (tag[1] == b"I" or tag[1] == b"D"):
            at = append(at, uncopied, tag)
            uncopied = next_tag(tag)
        elif tag[0] == b"O" and tag[1] == b"Q":
            add_original = False
        tag = next_tag(tag)
    at = append(at, uncopied, tag)
    if add_original:
        memcpy(at, b"OQZ", 3)
        for i in range(length):
            at[3 + i] = min(qualities[i], <uint8_t>MAX_QUALITY) + 33
        at[3 + length] = 0
        at += length + 4
    (<Record*>target).block_size = at - target - 4
    return at - target


cdef inline uint8_t* append(uint8_t* target, const uint8_t* start, const uint8_t* stop) noexcept nogil:
    memcpy(target, start, stop - start)
    return target + (stop - start)


def bin_qualities(uint8_t[::1] data, const int64_t[::1] offsets, const uint8_t[::1] binned):
    cdef Py_ssize_t i, at
    cdef Record* record
    cdef uint8_t* qualities
    if binned.shape[0] != MAX_QUALITY + 1:
        raise ValueError("each quality needs a bin")
    with nogil:
        for i in range(offsets.shape[0] - 1):
            record = record_at(data, offsets[i])
            if has_qualities(record):
                qualities = qualities_of(record)
                for at in range(record.length):
                    qualities[at] = binned[min(qualities[at], <uint8_t>MAX_QUALITY)]


def recalibrate(
    uint8_t[::1] data,
    const int64_t[::1] offsets,
    const uint8_t[:, ::1] ids,
    const int32_t[::1] numbers,
    const uint8_t[:, ::1] contexts,
    const int8_t[:, :, ::1] terms,
    const uint8_t[::1] by_sum,
):
    cdef Py_ssize_t i
    cdef Record* record
    cdef Read read
    if terms.shape[1] != MAX_QUALITY + 1 or terms.shape[2] != CELLS or by_sum.shape[0] != 256:
        raise ValueError("the lookup tables have the wrong shape")
    result = np.zeros(offsets.shape[0] - 1, np.int32)
    cdef int32_t[::1] groups = result
    with nogil:
        for i in range(groups.shape[0]):
            record = record_at(data, offsets[i])
            if not has_qualities(record):
                continue
            groups[i] = group_of(record, ids, numbers)
            if groups[i] >= 0:
                load_read(&read, record, 0, record.length, contexts)
                look_up(&read, qualities_of(record), record.length, &terms[groups[i], 0, 0], &by_sum[0])
    return result


cdef inline void look_up(
    const Read* read, uint8_t* qualities, Py_ssize_t length, const int8_t* terms, const uint8_t* by_sum
) noexcept nogil:
    # Results go to the stack first, where the compiler can tell that they overwrite none of the inputs.
    cdef uint8_t results[MAX_CYCLE]
    cdef const int8_t* row
    cdef Py_ssize_t i
    cdef uint8_t quality, result
    for i in range(length):
        quality = qualities[i]
        row = terms + CELLS * min(<int>quality, <int>MAX_QUALITY)
        result = by_sum[<uint8_t>(row[context_cell(read, i)] + row[cycle_cell(read, i)])]
        results[i] = quality if quality < MIN_QUALITY else result
    memcpy(qualities, results, length)

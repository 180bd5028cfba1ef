"""Per-record loops over the two reads of a fragment."""

import numpy as np

from libc.stdint cimport UINT16_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from mpiseq.formats.bam.fields cimport *
from mpiseq.tools.callers.adapters cimport *
from mpiseq.tools.callers.mates cimport *


def face_their_mates(const uint8_t[::1] data, const int64_t[::1] offsets, int64_t furthest):
    cdef Py_ssize_t i
    cdef const Record* record
    cdef int64_t ahead
    result = np.zeros(offsets.shape[0] - 1, np.bool_)
    cdef uint8_t[::1] faces = result.view(np.uint8)
    with nogil:
        for i in range(faces.shape[0]):
            record = record_at(data, offsets[i])
            if has_opposite_mate(record):
                ahead = (<int64_t>record.mate_position - record.position) * (-1 if record.flag & REVERSE else 1)
                faces[i] = -record.length < ahead <= furthest  # Mates that run into adapter pass each other.
    return result


def overlapping_mates(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef Py_ssize_t count = offsets.shape[0] - 1, i, first, second, near = 0
    cdef const Record* record
    hashes, indices, result = np.empty(count, np.uint64), np.empty(count, np.int64), np.full(count, -1, np.int64)
    cdef uint64_t[::1] hash_of = hashes
    cdef int64_t[::1] index_of = indices, mates = result
    with nogil:
        for i in range(count):
            record = record_at(data, offsets[i])
            if has_mate_nearby(record):
                hash_of[near], index_of[near] = name_hash(record), i
                near += 1
    cdef int64_t[::1] order = np.argsort(hashes[:near], kind="stable")
    # Lanes may share names, so a namesake elsewhere must not matter. One among the mates parts them.
    cdef uint8_t[::1] meets_previous = np.zeros(near + 1, np.uint8)
    with nogil:
        for i in range(1, near):
            first, second = index_of[order[i - 1]], index_of[order[i]]
            meets_previous[i] = hash_of[order[i - 1]] == hash_of[order[i]] and (
                record_at(data, offsets[second]).position < reference_end(record_at(data, offsets[first]))
            )
        for i in range(1, near):
            if meets_previous[i] and not meets_previous[i - 1] and not meets_previous[i + 1]:
                first, second = index_of[order[i - 1]], index_of[order[i]]
                mates[first], mates[second] = second, first
    return result


cdef void clip(const Record* source, int64_t start, int64_t end, Record* record) noexcept nogil:
    """Give `record` the source's alignment between two positions. It gets no CIGAR if no base is aligned there."""
    cdef int64_t position = source.position, base = 0, length, first, stop, bases_done = 0
    cdef uint32_t element
    cdef int index, elements_done = 0
    record.cigar_count = 0
    for index in range(source.cigar_count):
        element = cigar_at(source, index)
        length = element >> 4
        first, stop = max(position, start), min(position + length, end)
        if not (consumes_read(element) and consumes_reference(element)):
            if elements_done:
                add_element(record, length, element & 0xF)
        elif first < stop:
            if not elements_done:
                record.position = first
                add_element(record, base + first - position, SOFT_CLIP)
            add_element(record, stop - first, element & 0xF)
            elements_done, bases_done = record.cigar_count, base + stop - position
        base += length * consumes_read(element)
        position += length * consumes_reference(element)
    record.cigar_count = elements_done  # Without a gap at the end.
    if elements_done:
        add_element(record, base - bases_done, SOFT_CLIP)


cdef bint clip_adapter(
    const Record* source, const Record* mate, const Letters* reference, Record* record
) noexcept nogil:
    """Whether `record`, a copy of the source up to its name, has become the clipped source."""
    cdef int64_t edge = 0
    if not (source.flag ^ mate.flag) & REVERSE or source.cigar_count > UINT16_MAX - 2:
        return False
    if not find_adapter(source, mate, reference, &edge):
        return False
    if source.flag & REVERSE:
        clip(source, edge, reference_end(source), record)
    else:
        clip(source, source.position, edge, record)
    return record.cigar_count > 0


def clip_adapters(const uint8_t[::1] data, const int64_t[::1] offsets, bytes bases, int64_t origin):
    cdef Letters reference = Letters(bases, origin, origin + len(bases))
    cdef const int64_t[::1] mates = overlapping_mates(data, offsets)
    cdef Py_ssize_t count = mates.shape[0], i
    cdef const Record* source
    cdef Record* record
    packed, starts = np.empty(data.shape[0] + 8 * count, np.uint8), np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] target = packed
    cdef int64_t[::1] at = starts
    with nogil:
        for i in range(count):
            source = record_at(data, offsets[i])
            record = <Record*>memcpy(&target[at[i]], source, cigar_of(source) - <uint8_t*>source)
            if mates[i] < 0 or not clip_adapter(source, record_at(data, offsets[mates[i]]), &reference, record):
                memcpy(record, source, bases_of(source) - <uint8_t*>source)
            memcpy(bases_of(record), bases_of(source), tags_of(source) - bases_of(source))
            record.block_size = tags_of(record) - <uint8_t*>record - 4
            at[i + 1] = at[i] + 4 + record.block_size
        for i in range(count):
            record = record_at(target, at[i])
            if record.position != record_at(data, offsets[i]).position:
                record_at(target, at[mates[i]]).mate_position = record.position
    return packed[: starts[count]], starts

"""Per-record loops for alignments that another program wrote."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, strcmp

from mpiseq.formats.bam.fields cimport *


cdef enum:
    RECORDS_TO_CONVINCE = 4
    NOT_PRIMARY = SECONDARY | SUPPLEMENTARY
    SEGMENT = READ1 | READ2


cdef enum Fault:  # in the order of _FAULTS in alignments.py
    NONE, UNKNOWN_CONTIG, OFF_CONTIG, UNKNOWN_GROUP, NO_GROUP


# Finding records

cdef bint looks_like_record(const uint8_t[::1] data, int64_t at, int32_t contigs) noexcept nogil:
    """Judges as much of the record's start as `data` holds."""
    if data.shape[0] - at < <int64_t>sizeof(Record):
        return True
    cdef const Record* record = record_at(data, at)
    cdef int64_t length = record.length, held = data.shape[0] - at - sizeof(Record)
    cdef int index
    if not (-1 <= record.contig < contigs and -1 <= record.mate_contig < contigs):
        return False
    if record.position < -1 or record.mate_position < -1 or length < 0 or record.name_size < 2:
        return False
    if 32 + record.name_size + 4 * record.cigar_count + (length + 1) // 2 + length > record.block_size:
        return False
    for index in range(min(held, <int64_t>record.name_size)):
        if name_of(record)[index] != 0 if index == record.name_size - 1 else name_of(record)[index] < 32:
            return False
    return True


def guess_start(const uint8_t[::1] data, int64_t limit, int32_t contigs):
    """The likeliest first record that starts before `limit`, or -1. One that ends within `data` is preferred."""
    cdef int64_t size = data.shape[0], start, at, guess = -1
    cdef int seen
    with nogil:
        for start in range(min(limit, size - <int64_t>sizeof(Record) + 1)):
            at, seen = start, 0
            while seen < RECORDS_TO_CONVINCE and size - at >= 4 and looks_like_record(data, at, contigs):
                at += 4 + <int64_t>max(0, record_at(data, at).block_size)
                seen += 1
            if seen < RECORDS_TO_CONVINCE and size - at >= 4:
                continue
            if seen > 1 or at <= size:
                guess = start
                break
            if guess < 0:
                guess = start
    return guess


def skip_records(const uint8_t[::1] data, int64_t at, int64_t limit):
    """The first record start from `limit` on, given one at `at`. It may lie beyond `data`."""
    cdef int32_t size = 32
    with nogil:
        while 0 <= at < limit and at + 4 <= data.shape[0] and size >= 32:
            memcpy(&size, &data[at], 4)
            at += 4 + <int64_t>size
    if size < 32 or at < limit:
        raise ValueError("a record is malformed or cut short")
    return at


# Adopting records

cdef Fault renumber(Record* record, const int32_t[::1] numbers, const int64_t[::1] lengths) noexcept nogil:
    if record.contig >= numbers.shape[0] or not -1 <= record.mate_contig < numbers.shape[0]:
        return UNKNOWN_CONTIG
    if record.contig < 0 or record.position < 0:
        if not record.flag & UNMAPPED:
            return OFF_CONTIG
        record.contig = record.position = -1
    elif record.position >= lengths[record.contig]:
        return OFF_CONTIG
    else:
        record.contig = numbers[record.contig]
    if record.mate_contig >= 0:
        record.mate_contig = numbers[record.mate_contig]
    record.bin = bai_bin(record.position, reference_end(record))
    return NONE


cdef bint is_listed(const uint8_t* tag, const char* ids, const int64_t[::1] id_starts) noexcept nogil:
    """The ids are sorted."""
    cdef int64_t low = 0, high = id_starts.shape[0], middle
    cdef int order
    while low < high and tag[2] == b"Z":
        middle = (low + high) // 2
        order = strcmp(<const char*>tag + 3, ids + id_starts[middle])
        if order == 0:
            return True
        low, high = (low, middle) if order < 0 else (middle + 1, high)
    return False


def adopt(
    const uint8_t[::1] data,
    const int64_t[::1] offsets,
    const int32_t[::1] numbers,
    const int64_t[::1] lengths,
    const char* ids,
    const int64_t[::1] id_starts,
    const uint8_t[::1] default_tag,
    uint16_t cleared_flags,
):
    """The data and offsets of the changed records, up to the first that has a fault; and that fault."""
    cdef int64_t count = offsets.shape[0] - 1, done = 0
    new_data = np.empty(data.shape[0] + count * default_tag.shape[0], np.uint8)
    new_offsets = np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] target = new_data
    cdef int64_t[::1] starts = new_offsets
    cdef Record* record
    cdef const uint8_t* tag
    cdef Fault fault = NONE
    with nogil:
        while done < count:
            record = <Record*>&target[starts[done]]
            memcpy(record, &data[offsets[done]], offsets[done + 1] - offsets[done])
            record.flag &= ~cleared_flags
            fault = renumber(record, numbers, lengths)
            tag = find_tag(record, b"RG")
            if tag:
                if not is_listed(tag, ids, id_starts):
                    fault = UNKNOWN_GROUP
            elif default_tag.shape[0]:
                memcpy(end_of(record), &default_tag[0], default_tag.shape[0])
                record.block_size += default_tag.shape[0]
            else:
                fault = NO_GROUP
            if fault:
                break
            starts[done + 1] = starts[done] + 4 + record.block_size
            done += 1
    return new_data[: starts[done]], new_offsets[: done + 1], fault


# Joining templates

def primary_bases(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef int64_t i, total = 0
    with nogil:
        for i in range(offsets.shape[0] - 1):
            if not record_at(data, offsets[i]).flag & NOT_PRIMARY:
                total += record_at(data, offsets[i]).length
    return total


cdef struct Entry:
    const Record* record
    const char* group
    int64_t index


cdef int compare_names(const Entry* a, const Entry* b) noexcept nogil:
    cdef int order = strcmp(<const char*>name_of(a.record), <const char*>name_of(b.record))
    return order or strcmp(a.group, b.group) or (a.record.flag & PAIRED) - (b.record.flag & PAIRED)


cdef inline int role(const Record* record) noexcept nogil:
    return (record.flag & SEGMENT) << 8 | record.flag & NOT_PRIMARY


cdef int compare_entries(const void* first, const void* second) noexcept nogil:
    """A total order, in which only identical records tie."""
    cdef const Record* a = (<const Entry*>first).record
    cdef const Record* b = (<const Entry*>second).record
    cdef int order = compare_names(<const Entry*>first, <const Entry*>second) or role(a) - role(b)
    # The fields come before the size, which changes with the way that a format stores tags.
    order = order or memcmp(&a.contig, &b.contig, min(a.block_size, b.block_size))
    return order or a.block_size - b.block_size


def join(const uint8_t[::1] data, const int64_t[::1] offsets, const uint64_t[::1] hashes):
    """An order that groups templates, their numbers in that order, and a record with no clear mate or -1."""
    cdef int64_t count = offsets.shape[0] - 1, i, start = 0, template = -1, ambiguous = -1
    if hashes.shape[0] != count:
        raise ValueError("one hash per record is needed")
    new_order = np.argsort(hashes)
    new_templates = np.empty(count, np.uint32)
    cdef int64_t[::1] order = new_order
    cdef uint32_t[::1] templates = new_templates
    cdef uint8_t[::1] room = np.empty((count + 1) * sizeof(Entry), np.uint8)
    cdef Entry* entries = <Entry*>&room[0]
    cdef const Record* record
    cdef const uint8_t* tag
    cdef int primaries = 0, segments = 0
    cdef bint is_primary
    with nogil:
        for i in range(count):
            record = record_at(data, offsets[order[i]])
            tag = find_tag(record, b"RG")
            entries[i] = Entry(record, <const char*>b"", order[i])
            if tag and tag[2] == b"Z":
                entries[i].group = <const char*>tag + 3
            if i + 1 == count or hashes[order[i + 1]] != hashes[order[i]]:
                qsort(entries + start, i + 1 - start, sizeof(Entry), compare_entries)
                start = i + 1
        for i in range(count):
            record = entries[i].record
            is_primary = not record.flag & NOT_PRIMARY
            # Single reads need no mate, so they may share a name.
            if (
                i == 0
                or compare_names(entries + i - 1, entries + i)
                or (is_primary and primaries and not record.flag & PAIRED)
            ):
                template += 1
                primaries = segments = 0
            if is_primary:
                primaries += 1
                if ambiguous < 0 and (primaries > 2 or segments & record.flag):
                    ambiguous = entries[i].index
                segments |= record.flag & SEGMENT
            order[i] = entries[i].index
            templates[i] = template
    return new_order, new_templates, ambiguous

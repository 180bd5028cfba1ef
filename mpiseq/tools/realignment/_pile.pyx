"""The per-base work on the reads of one target."""

import numpy as np

from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from mpiseq.formats.bam.fields cimport *

cdef const char* LETTERS = b"=ACMGRSVTWYHKDBN"

cdef enum:
    OVERHANG_COST = 99


cdef struct Read:
    int64_t first  # in the pile's bases and qualities
    int64_t length
    int64_t start
    int64_t ungapped_cost
    int64_t aligned_cost
    int64_t indel_count
    int64_t before_indel
    int64_t inserted
    int64_t deleted
    bint duplicate


cdef inline bint is_definite(uint8_t base) noexcept nogil:
    return base == b"A" or base == b"C" or base == b"G" or base == b"T"


cdef class Pile:
    cdef readonly object starts, lengths
    cdef readonly int64_t cost
    cdef const uint8_t[::1] reference
    cdef uint8_t[::1] all_bases, all_qualities, read_memory
    cdef Read* reads
    cdef Py_ssize_t count

    def __init__(self, const uint8_t[::1] data, const int64_t[::1] offsets, reference, int64_t origin):
        cdef Py_ssize_t i
        cdef int64_t first = 0
        cdef Read* read
        self.count = offsets.shape[0] - 1
        self.reference = reference
        # A record is larger than its number of bases.
        self.all_bases, self.all_qualities = np.empty((2, data.shape[0]), np.uint8)
        self.read_memory = np.zeros(self.count * sizeof(Read), np.uint8)
        self.reads = <Read*>&self.read_memory[0]
        self.starts, self.lengths = np.empty((2, self.count), np.int64)
        cdef int64_t[::1] starts = self.starts, lengths = self.lengths
        with nogil:
            for i in range(self.count):
                read = &self.reads[i]
                read.first = first
                self.unpack(record_at(data, offsets[i]), origin, read)
                read.ungapped_cost = self.cost_at(read, self.reference, read.start, INT64_MAX)
                if not read.duplicate:
                    self.cost += read.ungapped_cost
                starts[i], lengths[i] = read.start, read.length
                first += read.length

    cdef void unpack(self, const Record* record, int64_t origin, Read* read) noexcept nogil:
        cdef int64_t source = 0, column = record.position - origin, size, k
        cdef int index, operation
        cdef uint8_t base, quality
        read.start = column
        read.duplicate = record.flag & DUPLICATE != 0
        for index in range(record.cigar_count):
            operation, size = cigar_at(record, index) & 0xF, cigar_at(record, index) >> 4
            if operation == INSERTION or operation == DELETION:
                read.indel_count += 1
                read.before_indel = read.length
                read.inserted = size if operation == INSERTION else 0
                read.deleted = size - read.inserted
            if operation == DELETION:
                column += size
            elif operation == SOFT_CLIP:
                source += size
            elif operation != HARD_CLIP:
                for k in range(source, min(source + size, record.length)):
                    base, quality = LETTERS[base_at(bases_of(record), k)], qualities_of(record)[k]
                    self.all_bases[read.first + read.length] = base
                    self.all_qualities[read.first + read.length] = quality
                    read.length += 1
                    if operation != INSERTION:
                        if 0 <= column < self.reference.shape[0] and base != self.reference[column]:
                            read.aligned_cost += quality
                        column += 1
                source += size

    cdef inline int64_t cost_at(
        self, const Read* read, const uint8_t[::1] sequence, int64_t start, int64_t enough
    ) noexcept nogil:
        """The qualities of the read's mismatches, laid without gaps. Counting stops at `enough`."""
        cdef const uint8_t* bases = &self.all_bases[read.first]
        cdef int64_t k, inside = max(0, min(read.length, sequence.shape[0] - start)) if start >= 0 else 0
        cdef int64_t cost = OVERHANG_COST * (read.length - inside)
        for k in range(inside):
            if bases[k] != sequence[start + k] and is_definite(bases[k]) and sequence[start + k] != b"N":
                cost += self.all_qualities[read.first + k]
                if cost >= enough:
                    break
        return cost

    cdef Read* read_at(self, Py_ssize_t index) except NULL:
        if not 0 <= index < self.count:
            raise IndexError("read index out of range")
        return &self.reads[index]

    def bases(self, Py_ssize_t index):
        cdef Read* read = self.read_at(index)
        return (&self.all_bases[read.first])[: read.length]

    def qualities(self, Py_ssize_t index):
        cdef Read* read = self.read_at(index)
        return (&self.all_qualities[read.first])[: read.length]

    def indels(self):
        cdef Py_ssize_t i
        cdef Read* read
        found = []
        for i in range(self.count):
            read = &self.reads[i]
            if read.ungapped_cost and read.indel_count == 1:
                if 0 < read.before_indel < read.length - read.inserted:
                    inserted = (&self.all_bases[read.first + read.before_indel])[: read.inserted]
                    found.append((read.start + read.before_indel, read.deleted, inserted))
        return found

    def fit(self, const uint8_t[::1] consensus):
        cdef Py_ssize_t i
        cdef int64_t total = 0, start, cost, best, bar
        cdef Read* read
        result = np.full(self.count, -1, np.int64)
        cdef int64_t[::1] places = result
        with nogil:
            for i in range(self.count):
                read = &self.reads[i]
                # A read must beat the ungapped reference, and be no worse than the aligner left it.
                best = bar = min(read.ungapped_cost, read.aligned_cost + 1)
                cost = self.cost_at(read, consensus, read.start, best) if best else 0
                if cost < best:
                    best, places[i] = cost, read.start
                for start in range(consensus.shape[0] - read.length + 1):
                    if best == 0:
                        break
                    cost = self.cost_at(read, consensus, start, best)
                    if cost < best:
                        best, places[i] = cost, start
                if not read.duplicate:
                    total += best if best < bar else read.ungapped_cost
        return total, result

    def columns(self, dict placements):
        cdef Py_ssize_t i
        cdef int64_t k, column, start, before, inserted, deleted
        cdef Read* read
        table = np.zeros((self.count, 4), np.int64)
        table[:, 0] = self.starts
        for index, placement in placements.items():
            table[index] = placement
        result = np.zeros((2, self.reference.shape[0]), np.int64)
        cdef int64_t[:, ::1] sums = result, placed = table
        with nogil:
            for i in range(self.count):
                read = &self.reads[i]
                if read.indel_count or not read.ungapped_cost:
                    continue
                start, before, inserted, deleted = placed[i, 0], placed[i, 1], placed[i, 2], placed[i, 3]
                for k in range(read.length):
                    column = start + k if k < before else start + k - inserted + deleted
                    if 0 <= column < sums.shape[1] and not before <= k < before + inserted:
                        sums[0, column] += self.all_qualities[read.first + k]
                        if self.all_bases[read.first + k] != self.reference[column]:
                            sums[1, column] += self.all_qualities[read.first + k]
        return result

"""The suffix sorter's C, for threads. Sizes are checked here; the headers in native/ say what each call does."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "native/buckets.h" nogil:
    enum: TEXT_PADDING, BUCKETS, POSITION_BITS
    ctypedef struct CText "Text":
        const uint8_t* bytes
        int64_t length
    void append_reverse_complement(uint8_t*, int64_t)
    uint64_t bases_at(const uint8_t*, int64_t, int)
    void count_suffixes(CText, int64_t, int64_t, int64_t*)
    void count_samples(CText, int64_t, int64_t, int64_t*)
    void deal_suffixes(CText, int64_t, int64_t, uint32_t, uint32_t, int64_t*, uint64_t*)
    void deal_samples(CText, int64_t, int64_t, int64_t*, uint64_t*)

cdef extern from "native/cover.h" nogil:
    enum: PERIOD, MARKS
    void make_cover()

cdef extern from "native/suffixes.h" nogil:
    ctypedef struct Scratch:
        uint64_t* entries
        int64_t size
    void sort_bucket(CText, const uint32_t*, uint64_t*, int64_t, int64_t, Scratch)

cdef extern from "native/ranking.h" nogil:
    void c_rank_sorted "rank_sorted"(uint64_t*, int64_t, uint32_t)
    int64_t c_publish_ranks "publish_ranks"(uint64_t*, int64_t, uint32_t*)
    void c_double_ranks "double_ranks"(uint64_t*, int64_t, const uint32_t*, int64_t)

cdef extern from "native/rows.h" nogil:
    int64_t c_encode_rows "encode_rows"(const uint64_t*, int64_t, uint64_t*, uint8_t*, uint32_t*)


BUCKET_COUNT = BUCKETS
COVER_PERIOD = PERIOD
LONGEST_TEXT = (1 << int(POSITION_BITS)) - 1

make_cover()


cdef check(bint condition):
    if not condition:
        raise ValueError("the arrays' sizes do not agree")


def rank_count(int64_t length):
    """The samples of a text, and those of the period after it."""
    return ((length + PERIOD - 1) // PERIOD + 1) * MARKS


cdef class Text:
    """A reference followed by its reverse complement."""

    cdef CText text
    cdef uint8_t[::1] memory

    def __init__(self, const uint8_t[::1] pac, int64_t bases):
        cdef int64_t size = (bases + 3) // 4
        check(0 < size <= pac.shape[0] and 2 * bases <= LONGEST_TEXT)
        self.memory = np.zeros(2 * size + TEXT_PADDING, np.uint8)
        with nogil:
            self.memory[:size] = pac[:size]
            append_reverse_complement(&self.memory[0], bases)
        self.text = CText(&self.memory[0], 2 * bases)

    @property
    def length(self):
        return self.text.length

    @property
    def empty_suffix(self):
        """Its entry."""
        return self.text.length << 2 | <int64_t>bases_at(self.text.bytes, self.text.length - 1, 1)

    def count(self, int64_t start, int64_t stop, *, bint sampled):
        self.check_stretch(start, stop)
        result = np.zeros(BUCKETS, np.int64)
        cdef int64_t[::1] counts = result
        with nogil:
            (count_samples if sampled else count_suffixes)(self.text, start, stop, &counts[0])
        return result

    def deal_samples(self, int64_t start, int64_t stop, int64_t[::1] places, uint64_t[::1] entries):
        self.check_stretch(start, stop)
        check(places.shape[0] == BUCKETS)
        with nogil:
            deal_samples(self.text, start, stop, &places[0], &entries[0])

    def deal_suffixes(self, int64_t start, int64_t stop, uint32_t first, int64_t[::1] places, uint64_t[::1] entries):
        self.check_stretch(start, stop)
        check(0 < places.shape[0] <= <int64_t>BUCKETS - first)
        with nogil:
            deal_suffixes(self.text, start, stop, first, places.shape[0], &places[0], &entries[0])

    def sort_buckets(self, uint64_t[::1] entries, const int64_t[::1] bounds, const uint32_t[::1] ranks, uint64_t[::1] scratch):
        check(0 <= bounds[0] and bounds[bounds.shape[0] - 1] <= entries.shape[0])
        check(ranks is None or ranks.shape[0] == rank_count(self.text.length))
        cdef const uint32_t* known = NULL
        if ranks is not None:
            known = &ranks[0]
        cdef Scratch room = Scratch(&scratch[0], scratch.shape[0])
        cdef int64_t bucket
        with nogil:
            for bucket in range(bounds.shape[0] - 1):
                sort_bucket(self.text, known, &entries[0], bounds[bucket], bounds[bucket + 1], room)

    cdef check_stretch(self, int64_t start, int64_t stop):
        check(0 <= start <= stop <= self.text.length and start % PERIOD == 0)


def rank_sorted(uint64_t[::1] entries, uint32_t first_rank):
    with nogil:
        c_rank_sorted(&entries[0], entries.shape[0], first_rank)


def publish_ranks(uint64_t[::1] samples, uint32_t[::1] ranks):
    cdef int64_t tied
    with nogil:
        tied = c_publish_ranks(&samples[0], samples.shape[0], &ranks[0])
    return tied


def double_ranks(uint64_t[::1] samples, const uint32_t[::1] ranks, int64_t periods):
    with nogil:
        c_double_ranks(&samples[0], samples.shape[0], &ranks[0], periods)


def encode_rows(const uint64_t[::1] entries, uint64_t[:, ::1] blocks, uint8_t[::1] high, uint32_t[::1] low):
    cdef int64_t sentinel, count = entries.shape[0]
    check(blocks.shape[1] == 8 and count <= min(64 * blocks.shape[0], 8 * high.shape[0], 8 * low.shape[0]))
    with nogil:
        sentinel = c_encode_rows(&entries[0], count, &blocks[0, 0], &high[0], &low[0])
    return sentinel if sentinel >= 0 else None

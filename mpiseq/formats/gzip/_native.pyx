"""The inflater's C, for threads. Sizes are checked here; native/inflate.h says what each call does."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint16_t
from libc.string cimport memcpy


cdef extern from "native/codes.h" nogil:
    void prepare_codes()

cdef extern from "native/inflate.h" nogil:
    enum: WINDOW
    ctypedef struct Input:
        const uint8_t* bytes
        int64_t size
    ctypedef struct Place:
        int64_t bit
        bint is_between_members
    ctypedef struct Trailer:
        pass
    ctypedef struct Span:
        Place place
        uint16_t* symbols
        int64_t size, capacity, earliest
        Trailer* trailers
        int64_t members, most_members
    Place c_find_landmark "find_landmark"(Input, int64_t, int64_t)
    int inflate_until(Span*, Input, int64_t)
    void c_resolve "resolve"(const uint16_t*, int64_t, const uint8_t*, uint8_t*)


WINDOW_BYTES = WINDOW
cdef int64_t MOST_MEMBERS = 1 << 14

prepare_codes()


cdef check(bint condition):
    if not condition:
        raise ValueError("a place or a size is out of range")


cdef Input input_of(const uint8_t[::1] data) noexcept nogil:
    cdef Input found
    found.bytes, found.size = &data[0], data.shape[0]
    return found


def find_landmark(const uint8_t[::1] data, int64_t bit, int64_t stop):
    """Its bit, and whether it is between members."""
    cdef Place place
    check(bit >= 0)
    with nogil:
        place = c_find_landmark(input_of(data), bit, stop)
    return None if place.bit < 0 else (place.bit, place.is_between_members)


cdef class Inflater:
    """It has room for `capacity` bytes of text. Pages that stay untouched cost nothing."""

    cdef Span span
    cdef object _symbols, _trailers

    def __cinit__(self, int64_t bit, bint is_between_members, int64_t capacity):
        check(bit >= 0 and capacity >= 0 and not (is_between_members and bit % 8))
        self._symbols = np.empty(WINDOW + capacity, np.uint16)
        self._symbols[:WINDOW] = np.arange(256, 256 + WINDOW, dtype=np.uint16)
        self._trailers = np.empty((MOST_MEMBERS, 3), np.int64)
        cdef uint16_t[::1] symbols = self._symbols
        cdef int64_t[:, ::1] trailers = self._trailers
        self.span.place.bit, self.span.place.is_between_members = bit, is_between_members
        self.span.symbols, self.span.size, self.span.capacity = &symbols[0], WINDOW, symbols.shape[0]
        self.span.trailers, self.span.most_members = <Trailer*>&trailers[0, 0], MOST_MEMBERS

    def advance(self, const uint8_t[::1] data, int64_t stop):
        """Tells why it halted. `data` may have grown since the last call."""
        cdef int halt
        with nogil:
            halt = inflate_until(&self.span, input_of(data), stop)
        return halt

    @property
    def place(self):
        return self.span.place.bit, self.span.place.is_between_members

    @property
    def symbols(self):
        """The window's come first."""
        return self._symbols[: self.span.size]

    @property
    def trailers(self):
        """For each member that has ended: where in the text, its CRC, and its size modulo 2**32."""
        return self._trailers[: self.span.members] - [WINDOW, 0, 0]


def resolve(const uint16_t[::1] symbols, const uint8_t[::1] window):
    """The text that the symbols stand for."""
    check(window.shape[0] == WINDOW)
    cdef uint8_t[::1] meanings = np.zeros(1 << 16, np.uint8)
    text = np.empty(symbols.shape[0], np.uint8)
    cdef uint8_t[::1] view = text
    cdef int byte
    with nogil:
        for byte in range(256):
            meanings[byte] = byte
        memcpy(&meanings[256], &window[0], WINDOW)
        c_resolve(&symbols[0], symbols.shape[0], &meanings[0], &view[0])
    return text

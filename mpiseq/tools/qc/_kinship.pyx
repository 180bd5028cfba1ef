"""Comparing one sample's genotypes with those of many, 64 sites at a time."""

import numpy as np

from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    int popcount "__builtin_popcountll"(uint64_t bits) nogil


def compare(const uint64_t[:, ::1] own, const uint64_t[:, :, ::1] others):
    if others.shape[0] and (own.shape[0], own.shape[1]) != (3, others.shape[2]):
        raise ValueError("the genotypes are of different sites")
    result = np.zeros((others.shape[0], 4), np.int64)
    cdef int64_t[:, ::1] counts = result
    cdef Py_ssize_t i, word
    cdef uint64_t ref, het, alt, other_ref, other_het, other_alt
    cdef int64_t both_het, one_het, opposite, both_alt
    with nogil:
        for i in range(others.shape[0]):
            both_het = one_het = opposite = both_alt = 0
            for word in range(own.shape[1]):
                ref, het, alt = own[0, word], own[1, word], own[2, word]
                other_ref, other_het, other_alt = others[i, 0, word], others[i, 1, word], others[i, 2, word]
                both_het += popcount(het & other_het)
                one_het += popcount(het & (other_ref | other_alt) | other_het & (ref | alt))
                opposite += popcount(ref & other_alt | alt & other_ref)
                both_alt += popcount(alt & other_alt)
            counts[i, 0], counts[i, 1], counts[i, 2], counts[i, 3] = both_het, one_het, opposite, both_alt
    return result

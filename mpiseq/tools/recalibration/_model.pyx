"""GATK's Bayesian estimate of a quality from counts."""

import numpy as np

from libc.math cimport INFINITY, floor, log, log1p, pow
from libc.stdint cimport int64_t
from libc.stdlib cimport abs


cdef enum:
    HIGHEST = 60
    FARTHEST = 40  # beyond this distance, the prior falls no further
    MOST_OBSERVATIONS = 2147483646


def empirical_qualities(const double[:, ::1] totals, const double[::1] priors):
    cdef double log_wrong[HIGHEST + 1]
    cdef double log_right[HIGHEST + 1]
    cdef double observations, errors, score, best
    cdef Py_ssize_t i
    cdef int quality, distance
    if totals.shape[0] != priors.shape[0] or totals.shape[1] != 2:
        raise ValueError("each prior needs observations and errors")
    result = np.zeros(priors.shape[0], np.int64)
    cdef int64_t[::1] qualities = result
    with nogil:
        # Quality 0 cannot win: the smoothing adds a correct base.
        for quality in range(1, HIGHEST + 1):
            log_wrong[quality] = -quality * log(10) / 10
            log_right[quality] = log1p(-pow(10, -quality / 10.0))
        for i in range(priors.shape[0]):
            observations = totals[i, 0] + 2
            errors = floor(totals[i, 1] + 0.5) + 1
            if observations > MOST_OBSERVATIONS:
                errors = floor(errors * (<double>MOST_OBSERVATIONS / observations) + 0.5)
                observations = MOST_OBSERVATIONS
            best = -INFINITY
            for quality in range(1, HIGHEST + 1):
                distance = min(abs(<int>(quality - priors[i])), <int>FARTHEST)
                score = errors * log_wrong[quality] + (observations - errors) * log_right[quality]
                score -= 2 * distance * distance
                if score > best:
                    best = score
                    qualities[i] = quality
    return result

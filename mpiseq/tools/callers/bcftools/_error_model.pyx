"""Wrappers that take the place of htslib's three errmod functions (hts.h), for two reasons.

The model is a 32 MB table that follows from one number and is then only read. Building it is the 0.1 s that
mpileup needs even for no reads, so it is built once and kept.

Of a column with more than 255 bases the model takes a random sample. Seeding afresh for each makes that
sample independent of the columns before it, and so of where the genome was cut.
"""

from libc.stdint cimport uint16_t
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

ctypedef void* (*Init)(double) noexcept nogil
ctypedef int (*Calculate)(const void*, int, int, uint16_t*, float*) noexcept nogil
ctypedef void (*Seed)(long) noexcept nogil

cdef Init htslib_init
cdef Calculate htslib_calculate
cdef Seed htslib_seed

cdef void* kept_model = NULL
cdef double kept_correlation = 0


def wrap(bytes htslib_path):
    global htslib_init, htslib_calculate, htslib_seed
    cdef void* htslib = dlopen(htslib_path, RTLD_NOW)
    if htslib != NULL:
        htslib_init = <Init>dlsym(htslib, "errmod_init")
        htslib_calculate = <Calculate>dlsym(htslib, "errmod_cal")
        htslib_seed = <Seed>dlsym(htslib, "hts_srand48")
    if htslib_init == NULL or htslib_calculate == NULL or htslib_seed == NULL:
        raise ImportError(f"{htslib_path!r} lacks htslib's error model")


cdef public void* errmod_init(double correlation) noexcept nogil:
    global kept_model, kept_correlation
    if kept_model == NULL or correlation != kept_correlation:
        kept_model, kept_correlation = htslib_init(correlation), correlation
    return kept_model


cdef public void errmod_destroy(void* model) noexcept nogil:
    pass


cdef public int errmod_cal(
    const void* model, int depth, int alleles, uint16_t* bases, float* likelihoods
) noexcept nogil:
    htslib_seed(0)
    return htslib_calculate(model, depth, alleles, bases, likelihoods)

# float16 and bfloat16 on the host. The arguments are as in builtin.pxd.
from libc.stdint cimport int64_t, uint64_t

from pyx.includes.api cimport skiff_scalar

cdef enum:
    WIDEN_BATCH = 2048  # so that the floats stay in the L1 cache

cdef extern void halves_widen(unsigned type, float* numbers, const char* source, int64_t stride,
                              uint64_t count) noexcept nogil
cdef extern void halves_apply(unsigned op, unsigned type, char* target, int64_t stride,
                              const char* source, uint64_t count,
                              const skiff_scalar* scale) noexcept nogil

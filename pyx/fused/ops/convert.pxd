# Converts between float32 and the narrower floats on the host. Elements lie `stride` bytes apart,
# and may be unaligned. `type` may be float32 itself.
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    CONVERT_STEP = 2048  # elements at a time, so that the floats stay in the L1 cache

cdef extern void floats_widen(unsigned type, float* numbers, const char* source, int64_t stride,
                              uint64_t count) noexcept nogil
cdef extern void floats_round(unsigned type, char* target, int64_t stride, const float* numbers,
                              uint64_t count) noexcept nogil

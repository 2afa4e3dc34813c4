# float16 and bfloat16 on the host. The arguments are as in builtin.pxd.
from libc.stdint cimport int64_t, uint64_t

from pyx.includes.api cimport skiff_scalar

cdef extern void halves_apply(unsigned op, unsigned type, char* target, int64_t stride,
                              const char* source, uint64_t count,
                              const skiff_scalar* scale) noexcept nogil

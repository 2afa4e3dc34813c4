# A strided or scattered layout. It has the same form in memory and on the wire.
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef struct Axis:
    uint64_t count
    int64_t stride

# Followed by `ndim` axes and `start_count` starts.
cdef struct Layout:
    uint64_t block
    uint32_t ndim
    uint32_t start_count

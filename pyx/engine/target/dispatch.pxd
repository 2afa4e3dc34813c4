from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern int64_t receive_frames(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void rx_frame_clear(Endpoint* ep) noexcept nogil

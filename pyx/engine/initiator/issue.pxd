from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Op

# With the endpoint locked.
cdef extern int64_t issue_ops(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void issue_track(Endpoint* ep, Op* op) noexcept nogil

from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

# With the endpoint locked.
cdef extern int64_t fast_receive(Endpoint* ep) noexcept nogil

from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern int64_t fast_receive(Endpoint* ep) noexcept nogil

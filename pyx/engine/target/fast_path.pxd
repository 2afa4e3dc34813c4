from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern int64_t small_arrival_take(Endpoint* ep) noexcept nogil

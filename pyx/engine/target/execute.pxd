from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

# With the endpoint locked. All but bounce_fill may unlock it meanwhile.
cdef extern int64_t execute_task(Endpoint* ep) noexcept nogil
cdef extern int64_t execute_pieces(Endpoint* ep) noexcept nogil
cdef extern void execute_finish(Endpoint* ep) noexcept nogil
cdef extern int64_t bounce_fill(Endpoint* ep) noexcept nogil

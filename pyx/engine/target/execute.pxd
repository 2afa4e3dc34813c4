from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern int64_t perform_task(Endpoint* ep) noexcept nogil
cdef extern int64_t perform_pieces(Endpoint* ep) noexcept nogil
cdef extern int64_t room_fill(Endpoint* ep) noexcept nogil
cdef extern void perform_rest(Endpoint* ep) noexcept nogil

from libc.stdint cimport int64_t, uint64_t

from pyx.engine.model cimport Arrival, Endpoint

cdef extern void apply_piece(Arrival* arrival, const char* source, uint64_t length) noexcept nogil
cdef extern int64_t apply_arriving(Endpoint* ep) noexcept nogil
cdef extern void apply_atomic(Arrival* arrival) noexcept nogil
cdef extern void apply_after_fork() noexcept nogil

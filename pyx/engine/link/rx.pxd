from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.memory.span cimport Span

cdef extern int64_t rx_peek(Endpoint* ep, size_t needed, uint64_t wanted) noexcept nogil
cdef extern void rx_skip(Endpoint* ep, size_t length) noexcept nogil
cdef extern bint rx_set_aside(Endpoint* ep) noexcept nogil
cdef extern void rx_return(Endpoint* ep) noexcept nogil
cdef extern int64_t rx_into(Endpoint* ep, const Span* target, uint64_t position,
                            uint64_t length) noexcept nogil
cdef extern uint64_t unread_bytes(Endpoint* ep) noexcept nogil


cdef inline void rx_look_again(Endpoint* ep) noexcept nogil:
    """More may have arrived since a short read."""
    ep.rx.drained = False


cdef inline void rx_count_striped(Endpoint* ep, uint64_t length) noexcept nogil:
    ep.rx.received += length

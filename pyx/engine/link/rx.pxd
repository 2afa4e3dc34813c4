# Bytes from the link. All of these need the endpoint's lock.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.memory.span cimport Span

# Shows from `needed` to `wanted` bytes at `ep.rx.bytes`, and returns how many, or 0 if too few have
# arrived. rx_skip consumes them.
cdef extern int64_t rx_peek(Endpoint* ep, size_t needed, uint64_t wanted) noexcept nogil
cdef extern void rx_skip(Endpoint* ep, size_t length) noexcept nogil

# Moves up to `length` bytes to the target, or drops them if it is NULL. Returns how many.
cdef extern int64_t rx_into(Endpoint* ep, const Span* target, uint64_t position,
                            uint64_t length) noexcept nogil


# Returns the ring space of skipped bytes to the sender.
cdef extern void rx_return(Endpoint* ep) noexcept nogil

# The bytes that wait in an immediate link's ring. The end of the stream counts as one.
cdef extern uint64_t rx_unread(Endpoint* ep) noexcept nogil


cdef inline void rx_poll_again(Endpoint* ep) noexcept nogil:
    """More may have arrived since a short read."""
    ep.rx.drained = False


cdef inline void rx_count_striped(Endpoint* ep, uint64_t length) noexcept nogil:
    ep.rx.received += length

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.order cimport Order
from pyx.includes.api cimport skiff_transfer


# These two return the engine's errors.
cdef extern int run_fence(Endpoint* endpoint, int kind, int flags) noexcept nogil
cdef extern int post_silently(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil
cdef extern void finish_own_transfers(Endpoint* endpoint) noexcept nogil
cdef extern void finish_peer_transfers(Endpoint* endpoint) noexcept nogil
cdef extern int place_mark(Endpoint* endpoint, Order* order) noexcept nogil
cdef extern int await_mark(Endpoint* endpoint, int mark) noexcept nogil
cdef extern int place_signal(Endpoint* endpoint, const Order* order) noexcept nogil
cdef extern void marks_clear(Endpoint* endpoint) noexcept nogil

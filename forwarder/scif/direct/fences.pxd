from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order
from pyx.includes.api cimport skiff_transfer


# It returns the engine's errors.
cdef extern int post_silently(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil
cdef extern void finish_own_transfers(Endpoint* endpoint) noexcept nogil
cdef extern void finish_peer_transfers(Endpoint* endpoint) noexcept nogil
cdef extern int place_mark(Endpoint* endpoint, Order* order) noexcept nogil
cdef extern int await_mark(Endpoint* endpoint, int mark) noexcept nogil
cdef extern int place_signal(Endpoint* endpoint, const Order* order) noexcept nogil

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request
from pyx.includes.api cimport skiff_transfer


# Posts a transfer that has no completion of its own. It returns the engine's errors.
cdef extern int post_silent(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil
cdef extern void finish_own_transfers(Endpoint* endpoint) noexcept nogil
cdef extern void finish_peer_transfers(Endpoint* endpoint) noexcept nogil
cdef extern int fence_mark(Endpoint* endpoint, Request* req) noexcept nogil
cdef extern int fence_wait(Endpoint* endpoint, int mark) noexcept nogil
cdef extern int fence_signal(Endpoint* endpoint, const Request* req) noexcept nogil

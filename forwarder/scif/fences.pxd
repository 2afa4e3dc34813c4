from libc.string cimport memset

from forwarder.scif.endpoint cimport Endpoint
from pyx.api cimport skiff_transfer


cdef inline void transfer_init(skiff_transfer* transfer, int kind) noexcept nogil:
    memset(transfer, 0, sizeof(skiff_transfer))
    transfer.size = sizeof(skiff_transfer)
    transfer.kind = kind


# These two return the engine's errors.
cdef extern int run_fence(Endpoint* endpoint, int kind, int flags) noexcept nogil
cdef extern int post_silently(Endpoint* endpoint, skiff_transfer* transfer) noexcept nogil
# Waits for the transfers of both sides, and for our messages to arrive.
cdef extern void drain(Endpoint* endpoint) noexcept nogil
cdef extern void marks_clear(Endpoint* endpoint) noexcept nogil

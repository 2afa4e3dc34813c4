from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.core.endpoint cimport Endpoint, Forwarding
from forwarder.scif.request cimport Order


# Call these in the endpoint's turn.
cdef extern int64_t shadows_register(Endpoint* endpoint, Forwarding* forwarding,
                                     Order* order) noexcept nogil
cdef extern void shadows_drop(Forwarding* forwarding, uint64_t offset,
                              uint64_t length) noexcept nogil
# The program is at work, so the timer should go at its full rate.
cdef extern void shadows_stir(Forwarding* forwarding) noexcept nogil

from libc.stdint cimport int64_t

from forwarder.scif.common.stream cimport Wire
from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


cdef struct Call:
    Endpoint* endpoint
    int epd
    Wire* wire
    # Asks the other process once; it does not wait for the peer.
    int64_t (*attempt)(Endpoint* endpoint, Wire* wire, Order* order) noexcept nogil

cdef extern int64_t by_attempts(Call call, Order* order) noexcept nogil

from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


cdef extern int64_t relayed_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil
# As table_close, and waits for the owner to end the endpoint if this was the last close.
cdef extern void relayed_close(Endpoint* endpoint, int epd) noexcept nogil
cdef extern void relayed_end(Endpoint* endpoint) noexcept nogil

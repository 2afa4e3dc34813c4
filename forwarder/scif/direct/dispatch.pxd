from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


cdef extern int64_t direct_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil
cdef extern void direct_end(Endpoint* endpoint) noexcept nogil

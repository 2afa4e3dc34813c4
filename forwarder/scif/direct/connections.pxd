from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


cdef extern uint64_t keeper_of_peer(Endpoint* endpoint) noexcept nogil
# Bind, listen or connect.
cdef extern int change_phase(Endpoint* endpoint, int epd, const Order* order) noexcept nogil
cdef extern int accept_next(Endpoint* endpoint, Order* order) noexcept nogil

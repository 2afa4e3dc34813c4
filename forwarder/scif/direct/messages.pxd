from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


cdef extern int move_bytes(Endpoint* endpoint, const Order* order) noexcept nogil

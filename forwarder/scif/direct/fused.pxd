from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


# A reduction or an atomic operation.
cdef extern int compute_remotely(Endpoint* endpoint, Order* order) noexcept nogil

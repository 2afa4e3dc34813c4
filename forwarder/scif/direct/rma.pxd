from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


# It never waits, and leaves every error for read_or_write to find.
cdef extern bint copied_at_once(Endpoint* endpoint, const Order* order) noexcept nogil
cdef extern int read_or_write(Endpoint* endpoint, const Order* order) noexcept nogil

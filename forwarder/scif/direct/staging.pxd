from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Order


# Whether a transfer from a plain buffer is quicker from a copy than if its caller waits.
cdef extern bint suits_staging(const Endpoint* endpoint, const Order* order) noexcept nogil
# Gives a copy of its bytes, which lasts until the transfer has ended. Unless it fails, post the
# transfer and then call staging_leave.
cdef extern int staging_enter(Endpoint* endpoint, const Order* order, uint64_t* copy) noexcept nogil
cdef extern void staging_leave(Endpoint* endpoint) noexcept nogil

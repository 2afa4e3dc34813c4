from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


# The fast path. It never waits, and leaves every error for read_or_write to find.
cdef extern bint try_direct_copy(Endpoint* endpoint, const Request* req) noexcept nogil
cdef extern int read_or_write(Endpoint* endpoint, const Request* req) noexcept nogil
cdef extern int reduce_or_atomic(Endpoint* endpoint, Request* req) noexcept nogil

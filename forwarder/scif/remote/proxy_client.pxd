from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef extern int64_t proxy_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil
# As table_close, and waits for the owner to close the endpoint if this was the last close.
cdef extern void proxy_close_epd(Endpoint* endpoint, int epd) noexcept nogil
cdef extern void proxy_close(Endpoint* endpoint) noexcept nogil

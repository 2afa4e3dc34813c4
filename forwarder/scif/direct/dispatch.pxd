from libc.stdint cimport int64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef extern int64_t direct_call(Endpoint* endpoint, int epd, Request* req) noexcept nogil
cdef extern void direct_close(Endpoint* endpoint) noexcept nogil

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef extern int reduce_or_atomic(Endpoint* endpoint, Request* req) noexcept nogil

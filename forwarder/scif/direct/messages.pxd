from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef extern int send_or_recv(Endpoint* endpoint, const Request* req) noexcept nogil

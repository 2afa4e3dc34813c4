from forwarder.opencl.protocol cimport Request
from forwarder.opencl.server.types cimport Call, Session


cdef extern int create_context(Session* session, const Call* call) noexcept nogil
# For a request that gets no response. A failure is kept in the handle's entry.
cdef extern void create_async(Session* session, const Request* request) noexcept nogil

from forwarder.opencl.server.types cimport Call, Session


cdef extern void enqueue(Session* session, const Call* call) noexcept nogil
cdef extern void flush_queue(Session* session) noexcept nogil

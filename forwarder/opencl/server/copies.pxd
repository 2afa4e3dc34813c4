from forwarder.opencl.protocol cimport Request
from forwarder.opencl.server.types cimport EnqueueArgs, Session


# The part of a memory object that a read or a write names. On the wire it is packed.
cdef struct Part:
    void* memory
    bint is_image, is_linear, reading
    size_t length
    Request request

cdef extern int part_of(Session* session, const Request* request, bint reading,
                        Part* part) noexcept nogil
cdef extern int enqueue_read_write(Session* session, EnqueueArgs args, const Part* part,
                                   void* host) noexcept nogil
cdef extern int enqueue_copy(Session* session, EnqueueArgs args,
                             const Request* request) noexcept nogil
cdef extern int enqueue_fill(Session* session, EnqueueArgs args, const Request* request,
                             const char* pattern, size_t size) noexcept nogil

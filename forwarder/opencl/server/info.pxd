from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.server.types cimport Session


# Each adds a record for every query about the object, so that the client need not ask again.
cdef extern void describe_device(Session* session, void* device, Bytes* info) noexcept nogil
cdef extern void describe_build(Session* session, void* program, void* device,
                                Bytes* info) noexcept nogil
cdef extern void describe_kernel(Session* session, void* kernel, void* device,
                                 Bytes* info) noexcept nogil

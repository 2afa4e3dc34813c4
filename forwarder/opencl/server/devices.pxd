from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport Completion
from forwarder.opencl.server.types cimport Call, Session


# If it fails, the response says why.
cdef extern int hello(Session* session, const Call* call, Completion* completion,
                      Bytes* response) noexcept nogil
cdef extern int find_device(Session* session, const Call* call, Bytes* response) noexcept nogil
cdef extern int partition(Session* session, const Call* call, Completion* completion,
                          Bytes* response) noexcept nogil
cdef extern int list_formats(Session* session, const Call* call, Bytes* response) noexcept nogil

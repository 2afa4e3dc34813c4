from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.server.types cimport Call, Session


cdef extern int build(Session* session, const Call* call, Bytes* response) noexcept nogil
cdef extern int fetch_binary(Session* session, const Call* call, Bytes* response) noexcept nogil
cdef extern int create_kernel(Session* session, const Call* call, Bytes* response) noexcept nogil
# Sets the arguments in the payload on the request's kernel.
cdef extern int set_arguments(Session* session, const Call* call, void** kernel) noexcept nogil

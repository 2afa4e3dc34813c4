from libc.stdint cimport uint64_t

from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport Request
from forwarder.opencl.server.types cimport Call, HandleEntry, Session


# NULL unless the handle names an object of that kind. Then `status`, if still 0, gets the error.
cdef extern HandleEntry* handle_lookup(Session* session, uint64_t handle, int kind,
                                       int* status) noexcept nogil
cdef extern void* object_at(Session* session, uint64_t handle, int kind, int* status) noexcept nogil
# The objects for an array of 32-bit handles. The caller frees the result.
cdef extern Bytes objects_at(Session* session, const void* handles, size_t size, int kind,
                             int* status) noexcept nogil
# Releases the handle's old object, and returns `status`. If the table cannot grow, it releases
# `object` and fails.
cdef extern int handle_set(Session* session, uint64_t handle, int kind, void* object,
                           int status) noexcept nogil
cdef extern void handle_clear(Session* session, uint64_t handle) noexcept nogil

cdef extern int create_context(Session* session, const Call* call) noexcept nogil
# For a request that gets no response. A failure is kept in the handle's entry.
cdef extern void create_async(Session* session, const Request* request) noexcept nogil

from libc.stdint cimport uint64_t

from forwarder.opencl.protocol cimport Completion
from forwarder.opencl.server.types cimport Call, EnqueueArgs, Session


# Enqueues the map or the staging copy that puts the bytes in host memory.
cdef extern int bulk_prepare(Session* session, EnqueueArgs args, const Call* call,
                             void** bulk) noexcept nogil
# Call it once that has completed, with the session's lock. If it returns true, the transfer's
# thread will send the completion.
cdef extern bint bulk_start(void* bulk, Completion* completion) noexcept nogil
cdef extern void bulk_abort(Session* session, uint64_t id) noexcept nogil

from libc.stdint cimport uint64_t

from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport Completion
from forwarder.opencl.server.types cimport Call, PendingCommand, Session


# These take the session's lock themselves.
cdef extern void completion_send(Session* session, Completion* completion, const void* payload,
                                 size_t length) noexcept nogil

# Adds the events that the command must wait for, retained. It fails if one of them has failed.
cdef extern int pending_wait_list(Session* session, const Call* call, Bytes* events) noexcept nogil
# Takes over the command's event, staging buffer and bulk transfer.
cdef extern void pending_add(Session* session, const PendingCommand* pending) noexcept nogil
cdef extern void pending_make_urgent(Session* session, uint64_t id) noexcept nogil
# Sends the completions that are due. True if an urgent command remains that has no callback.
cdef extern bint pending_report(Session* session) noexcept nogil
# Sets a callback on each urgent command, so that completion_thread reports it.
cdef extern void pending_arm(Session* session) noexcept nogil
cdef extern void* completion_thread(void* session) noexcept nogil

cdef extern void output_capture() noexcept nogil

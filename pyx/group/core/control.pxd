from libc.stdint cimport uint64_t

from pyx.group.core.types cimport ControlKind, ControlMessage, Deadline, Group, Identity, Purpose
from pyx.includes.api cimport skiff_endpoint, skiff_listener

# Only a control listener takes the address's port; another takes a free one. `bound` gets the
# address's host with the port that was taken.
cdef extern int group_listen(const Group* group, const char* address, Purpose purpose,
                             skiff_listener** listener, char* bound) noexcept nogil
cdef extern int group_connect(const Group* group, const char* address, Purpose purpose,
                              uint64_t unique_id, skiff_endpoint** endpoint) noexcept nogil
# False for a peer that is no rank, or a rank of another job or group.
cdef extern bint identity_of(const Group* group, skiff_endpoint* endpoint,
                             Identity* identity) noexcept nogil

cdef extern int send_control(skiff_endpoint* endpoint, ControlKind kind, int code, uint64_t calls,
                             const char* text) noexcept nogil
cdef extern int recv_control(skiff_endpoint* endpoint, ControlMessage* message,
                             double timeout) noexcept nogil
# A rejection is returned as its error.
cdef extern int await_control(const Deadline* deadline, skiff_endpoint* endpoint, ControlKind kind,
                              ControlMessage* message) noexcept nogil
# Closes it, and keeps this thread's last error.
cdef extern void group_disconnect(skiff_endpoint* endpoint) noexcept nogil

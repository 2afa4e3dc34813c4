from libc.stdint cimport uint32_t

from transports.rdma.link cimport Link, WorkRequest

# Keeps a copy of a region's notification, and returns its number, from 1. 0 means no memory.
cdef extern uint32_t notifications_add(Link* link, const void* frame) noexcept nogil
cdef extern void notifications_remove(Link* link, uint32_t number) noexcept nogil
# Makes a write carry the peer's notification of that number, unless the peer has no room for it.
cdef extern bint notification_attach(Link* link, WorkRequest* write, uint32_t number) noexcept nogil
cdef extern bint is_notification(uint32_t immediate) noexcept nogil
# Returns whether the channel keeps the slot.
cdef extern bint notification_receive(Link* link, uint32_t immediate, char* slot) noexcept nogil

from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.gateway.session cimport Session
from forwarder.scif.request cimport Order


# All the shadows and their twins may take memory_quota.
cdef extern void limit_shadows() noexcept nogil
cdef extern int64_t add_shadow(Session* session, const Order* order) noexcept nogil
cdef extern void drop_shadows(Session* session, uint64_t offset, uint64_t length) noexcept nogil
# One piece, from the stage or into it. With a `refusal` it only keeps the shadow up to date.
cdef extern int transfer(Session* session, const Order* order, int refusal) noexcept nogil

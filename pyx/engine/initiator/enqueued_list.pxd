# These need the endpoint's lock.
from pyx.engine.core.types cimport EnqueuedTransfer, Endpoint, Op

cdef extern void enqueued_list_add(EnqueuedTransfer* transfer) noexcept nogil
cdef extern void enqueued_list_remove(EnqueuedTransfer* transfer) noexcept nogil
# Stops the streams from copying to or from windows that are closed, as all are once it has ended.
cdef extern void enqueued_copies_revoke(Endpoint* ep) noexcept nogil


cdef inline bint awaits_enqueued(const Endpoint* ep, const Op* fence) noexcept nogil:
    return ep.enqueued.pending.first != NULL and ep.enqueued.pending.first.number <= fence.tag

# These need the endpoint's lock.
from pyx.engine.core.types cimport Endpoint, EnqueuedTransfer, Op, RemoteWindow

cdef extern void enqueued_list_add(EnqueuedTransfer* transfer) noexcept nogil
cdef extern void enqueued_list_remove(EnqueuedTransfer* transfer) noexcept nogil
# Whether a stream may copy for this step. It finds the windows for `op`, a copy of the step.
cdef extern bint step_allows_copy(Op* op) noexcept nogil
# Stops the streams from copying to or from windows that now need their lock, or that are closed, as
# all are once the endpoint has ended.
cdef extern void enqueued_copies_revoke(Endpoint* ep) noexcept nogil


cdef inline bint awaits_enqueued(const Endpoint* ep, const Op* fence) noexcept nogil:
    return ep.enqueued.pending.first != NULL and ep.enqueued.pending.first.number <= fence.tag


cdef inline RemoteWindow* window_of(const Op* step, size_t at) noexcept nogil:
    """Each of the step's windows in turn, and then NULL. They must be open."""
    if step.vectored != NULL:
        return step.vectored.windows[at] if at < step.vectored.window_count else NULL
    return <RemoteWindow*>step.target if at == 0 else NULL

"""An endpoint's enqueued transfers, which its fences wait for and its closed windows revoke."""
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport EnqueuedList
from pyx.engine.window.remote cimport remote_find
from pyx.engine.window.vectored cimport vectored_check
from pyx.includes.atomic cimport atomic_get
from pyx.memory.cuda.enqueued cimport enqueued_revoke


cdef inline EnqueuedList* list_of(const EnqueuedTransfer* transfer) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>transfer.endpoint
    check_locked(ep)
    return &ep.enqueued.pending if transfer.call.graph == NULL else &ep.enqueued.captured


cdef void enqueued_list_add(EnqueuedTransfer* transfer) noexcept nogil:
    cdef EnqueuedList* listed = list_of(transfer)
    cdef Endpoint* ep = transfer.endpoint
    ep.enqueued.count += 1
    ep.enqueued.pending_tags += transfer.tag_count if transfer.call.graph == NULL else 0
    transfer.number, transfer.previous = ep.enqueued.count, listed.last
    (&listed.last.next if listed.last != NULL else &listed.first)[0] = transfer
    listed.last = transfer


cdef void enqueued_list_remove(EnqueuedTransfer* transfer) noexcept nogil:
    cdef EnqueuedList* listed = list_of(transfer)
    cdef Endpoint* ep = transfer.endpoint
    if transfer.number == 0:
        return
    ep.enqueued.pending_tags -= transfer.tag_count if transfer.call.graph == NULL else 0
    (&transfer.previous.next if transfer.previous != NULL else &listed.first)[0] = transfer.next
    (&transfer.next.previous if transfer.next != NULL else &listed.last)[0] = transfer.previous
    transfer.number = 0


cdef bint step_allows_copy(Op* op) noexcept nogil:
    cdef size_t at = 0
    if (vectored_check(op) if op.vectored != NULL
            else remote_find(op.endpoint, op.window_id, op.offset, &op.target)) < 0:
        return False
    while op.endpoint.windows.need_locks and window_of(op, at) != NULL:
        if window_of(op, at).needs_lock:
            return False
        at += 1
    return True


cdef bint may_still_copy(const EnqueuedTransfer* transfer) noexcept nogil:
    cdef Op step
    cdef size_t at
    for at in range(transfer.copied_steps):
        step = transfer.plan.steps[at]
        if not step_allows_copy(&step):
            return False
    return True


cdef void revoke_in(Endpoint* ep, EnqueuedTransfer* transfer) noexcept nogil:
    while transfer != NULL:
        if (transfer.copied_steps > 0 and not atomic_get(&transfer.call.launch.host.revoked)
                and (ep.error or not may_still_copy(transfer))):
            enqueued_revoke(&transfer.call)
        transfer = transfer.next


cdef void enqueued_copies_revoke(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    revoke_in(ep, ep.enqueued.pending.first)
    revoke_in(ep, ep.enqueued.captured.first)

"""An endpoint's enqueued transfers, which its fences wait for and its closed windows revoke."""
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport EnqueuedList
from pyx.engine.core.window_table cimport window_table_with_id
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


cdef bint windows_are_open(const EnqueuedTransfer* transfer) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>transfer.endpoint
    cdef Op step
    cdef size_t at
    for at in range(transfer.copied_steps):
        step = transfer.plan.steps[at]
        if (vectored_check(&step) < 0 if step.vectored != NULL
                else window_table_with_id(&ep.windows.remote, step.window_id) == NULL):
            return False
    return True


cdef void revoke_in(Endpoint* ep, EnqueuedTransfer* transfer) noexcept nogil:
    while transfer != NULL:
        if (transfer.copied_steps > 0 and not atomic_get(&transfer.call.launch.host.revoked)
                and (ep.error or not windows_are_open(transfer))):
            enqueued_revoke(&transfer.call)
        transfer = transfer.next


cdef void enqueued_copies_revoke(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    revoke_in(ep, ep.enqueued.pending.first)
    revoke_in(ep, ep.enqueued.captured.first)

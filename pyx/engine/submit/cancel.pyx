"""Cancels a transfer, and makes sure that nothing touches its caller's buffer afterwards."""
from libc.errno cimport ECONNABORTED, ENOMEM

from pyx.base.errors cimport fail
from pyx.base.system cimport deadline_after
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_finish, op_release, op_report, op_unqueue
from pyx.engine.core.types cimport (
    AT_STRIPES, OP_AWAITS_ACK, OP_HELD_BACK, OP_SOURCE_IN_USE, OP_STAGED, OP_STARTED, Endpoint,
    Queue,
)
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.initiator.lock_client cimport lock_holds_back
from pyx.engine.initiator.messages cimport (
    cancel_recv, cancel_send, deliver_messages, message_unqueue, queue_fragments,
)
from pyx.engine.link.tx cimport tx_absorb
from pyx.engine.pipeline.stripes cimport stripes_revoke_span
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.progress.wait cimport wait_until
from pyx.includes.api cimport SKIFF_CHAIN, SKIFF_RECV, SKIFF_SEND, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport ECANCELED

# Seconds to wait for an offloaded transfer. Most end sooner, so the endpoint need not be closed.
cdef const double OFFLOAD_GRACE = 0.01


cdef bint reclaim_buffer(Endpoint* ep, const Op* op) noexcept nogil:
    """Lets a started transfer go on without its caller's buffer, if it can."""
    if op.offload_end > ep.offload.landed:
        return op.copy != NULL
    if ep.rx_frame.stage == AT_STRIPES and ep.rx_frame.request == op:
        stripes_revoke_span(&ep.pipeline.rx_stripes)
    if (op.kind != SKIFF_WRITE or not op.flags & OP_STARTED
            or op.flags & (OP_AWAITS_ACK | OP_STAGED)):
        return True
    if op.flags & OP_SOURCE_IN_USE:
        return False
    return op.tx_end != ep.tx.accepted or tx_absorb(ep)


cdef bint cancel_steps(Endpoint* ep, const Op* chain) noexcept nogil:
    """reclaim_buffer for each step of a posted chain. Those that have not started are dropped."""
    cdef bint reclaimed = True
    cdef Op* op = ep.initiator.in_flight.head
    while op != NULL:
        if op.parent == chain:
            reclaimed &= reclaim_buffer(ep, op)
            op.done = True
        op = op.next
    op = ep.ops.queue.head
    while op != NULL:
        step, op = op, op.next
        if step.parent == chain:
            reclaimed &= step.offload_end <= ep.offload.landed
            op_unqueue(step)
            op_finish(step, -ECANCELED)
    return reclaimed


cdef bint is_offload_over(Endpoint* ep, void* subject) noexcept nogil:
    cdef const Op* op = <Op*>subject
    return op.offload_end <= ep.offload.landed or op.copy != NULL or op.done or ep.error


cdef void op_cancel(Op* op) noexcept nogil:
    """The op is done on return, even if that takes ending the endpoint."""
    check_locked(op.endpoint)
    cdef Endpoint* ep = op.endpoint
    cdef int result = -ECANCELED
    if not is_offload_over(ep, op):
        wait_until(ep, is_offload_over, op, deadline_after(OFFLOAD_GRACE))
    if op.done:
        return
    cdef bint held_back = op.kind != SKIFF_RECV and lock_holds_back(ep) != NULL
    if op.kind == SKIFF_SEND:
        result = cancel_send(op)
    elif op.kind == SKIFF_RECV:
        result = cancel_recv(op)
    elif not (cancel_steps(ep, op) if op.kind == SKIFF_CHAIN else reclaim_buffer(ep, op)):
        op_report(op, result)
        fail(ECONNABORTED, "the endpoint was closed to interrupt a large transfer that had started")
        endpoint_fail(ep, ECONNABORTED)
    if result == -ENOMEM:
        endpoint_fail(ep, ENOMEM)
    if held_back and not (op.flags & OP_STARTED or op.done):
        op.flags |= OP_HELD_BACK
    op_report(op, result)
    # An op that has been sent stays in flight, to take the peer's response.
    if (op.offload_end <= ep.offload.landed
            and (message_unqueue(op) if op.kind in (SKIFF_SEND, SKIFF_RECV) else op_unqueue(op))):
        op_release(op)
    queue_fragments(ep)
    deliver_messages(ep)
    send_and_release(ep)


cdef bint has_begun_to_fuse(const Queue* queue, const Op* whole) noexcept nogil:
    cdef const Op* op = queue.head
    while op != NULL:
        if ((op == whole or op.parent == whole) and op.kind == SKIFF_WRITE
                and (op.op or op.kernel != NULL) and (op.flags & OP_STARTED or op.moved)):
            return True
        op = op.next
    return False


cdef uint64_t op_fused_progress(const Op* op) noexcept nogil:
    """0 unless a fused write has started. Then it is a number that grows while the write moves."""
    check_locked(op.endpoint)
    cdef const Endpoint* ep = op.endpoint
    if op.done or not (has_begun_to_fuse(&ep.initiator.in_flight, op)
                       or has_begun_to_fuse(&ep.ops.queue, op)):
        return 0
    return (1 + ep.tx.flushed + ep.initiator.requests_confirmed
            + (atomic_get(&ep.pipeline.tx_stripes.moved) if ep.pipeline.tx_stripes.active else 0))

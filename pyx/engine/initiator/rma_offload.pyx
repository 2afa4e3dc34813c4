"""RMA that the transport carries out in the background, and its order among frames.

An ordered link takes a run of such transfers, with frames right behind. Any other link takes one at
a time, once everything before it has been confirmed.
"""
from libc.errno cimport EFAULT, ENOMEM, EPERM
from libc.stdint cimport uint64_t, uint8_t
from libc.stdlib cimport free, malloc

from pyx.base.errors cimport fail_memory
from pyx.engine.core.blocking cimport pass_again
from pyx.engine.core.counters cimport count_fallback
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_pop, op_put_first, op_round_trip
from pyx.engine.core.types cimport OP_AWAITS_ACK, OP_OFFLOADED, OP_STEP, PROGRESS_BUDGET, queue_push
from pyx.engine.core.wakeup cimport note_peer_active
from pyx.engine.link.link cimport link_registration
from pyx.engine.link.tx cimport tx_count_carried_frame, tx_is_empty
from pyx.engine.window.remote cimport remote_refuse_native
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_NATIVE, SKIFF_READ, SKIFF_TAGGED, SKIFF_WRITE,
)
from pyx.includes.transport_api cimport skiff_access
from pyx.memory.registration_cache cimport cached_range_hold
from pyx.memory.span cimport (
    Extent, Row, Span, contiguous, span_gather, span_is_disjoint, span_measure, span_row,
    span_scatter,
)

cdef enum:
    # A transfer this small uses a bounce buffer, so it can be cancelled after it has started.
    MAX_BOUNCED = 1024
    # Frames overlap their round trips, which is worth more than a copy of this size.
    MAX_FRAMED = 16 << 10
    PIECE_COST = 4096  # starting a piece takes as long as copying this many bytes


cdef bint offload_suits(const Op* op) noexcept nogil:
    """Whether offloading is correct for the op, and likely to beat frames."""
    cdef const Endpoint* ep = op.endpoint
    if op.remote.length == 0 or ep.link.ordered:
        return op.remote.length > 0
    if (op.remote.length <= MAX_FRAMED
            and (op.flags & SKIFF_NOTIFY or ep.offload.could_overtake or ep.ops.queue.head != NULL
                 or ep.initiator.in_flight.head != NULL)):
        return False
    # Where blocks overlap the last must win, and the link may land them in any order.
    return span_is_disjoint(&op.remote if op.kind == SKIFF_WRITE else &op.local)


cdef bint may_start(const Endpoint* ep, const Op* op) noexcept nogil:
    if not ep.link.ordered:
        return ep.initiator.in_flight.head == NULL
    # A bounced read reaches its buffer only when it ends, which could undo a later one.
    return (ep.tx.flushed >= ep.offload.after_byte
            and ep.initiator.requests_confirmed >= ep.offload.after_request
            and (op.remote.length <= MAX_BOUNCED or not ep.offload.copied_reads))


cdef int bounce(Op* op) noexcept nogil:
    op.copy = <char*>malloc(op.local.length)
    if op.copy == NULL:
        return fail_memory()
    if op.kind == SKIFF_WRITE:
        span_gather(&op.local, 0, op.copy, op.local.length)
        free(op.local.layout)
        op.local = contiguous(op.copy, op.local.length)
    return 0


cdef bint may_carry_notification(const Endpoint* ep, const Op* op, uint64_t length) noexcept nogil:
    """The peer gets it as a frame, so it must fall between two others."""
    return (op.flags & (SKIFF_NOTIFY | SKIFF_TAGGED | OP_STEP) == SKIFF_NOTIFY and tx_is_empty(ep)
            and op.moved + length == op.remote.length and not op.target.needs_lock)


cdef ssize_t start_piece(Endpoint* ep, Op* op) noexcept nogil:
    cdef Span local = contiguous(op.copy, op.local.length) if op.copy != NULL else op.local
    cdef Row local_row = span_row(&local, op.moved, local.length - op.moved)
    cdef Row remote_row = span_row(&op.remote, op.moved, local_row.size)
    cdef Extent* reach = &ep.offload.reach
    cdef void* registration = NULL
    cdef uint8_t notified = False
    if op.moved == 0:
        span_measure(&local, reach)
        if op.copy == NULL and op.cached == NULL and ep.link.transport.register_buffer != NULL:
            op.cached = cached_range_hold(local.base + reach.low, reach.high - reach.low)
    if op.cached != NULL:
        registration = link_registration(ep, op.cached, local_row.start, &remote_row.size)
    cdef skiff_access access = skiff_access(
        op.kind, op.moved > 0, op.target.native, <uint64_t>remote_row.start, remote_row.size,
        local_row.start, local_row.size, local.device != NULL, local.length, reach.high - reach.low,
        local.base + reach.low, registration, NULL)
    if may_carry_notification(ep, op, remote_row.size):
        access.notified = &notified
    cdef ssize_t taken = ep.link.transport.start(ep.link.handle, &access)
    if taken > 0:
        op.moved += taken
        ep.offload.started += taken
        op.offload_end = ep.offload.started
        ep.offload.requests += 1
    if notified:
        op.flags &= ~SKIFF_NOTIFY
        tx_count_carried_frame(ep)
    return taken


cdef int64_t fall_back_to_frames(Endpoint* ep, Op* op, int refusal) noexcept nogil:
    """Returns 0, to be tried again, until all that was offloaded has landed."""
    if offload_is_busy(ep):
        return 0
    if refusal == -EPERM and not op.target.native_refused:
        remote_refuse_native(op.target)
    count_fallback(ep, SKIFF_PATH_NATIVE)
    op.path, op.moved = SKIFF_PATH_FRAMES, 0
    op.flags &= ~OP_OFFLOADED
    return 1


cdef void finish_starting(Endpoint* ep, Op* op) noexcept nogil:
    """All its bytes have started. It goes in flight, or stays queued to send its notification."""
    if op.flags & SKIFF_NOTIFY:
        op.path = SKIFF_PATH_FRAMES
        op.flags |= OP_AWAITS_ACK
        return
    if op.kind == SKIFF_READ:
        ep.initiator.reads_in_flight += 1
        ep.offload.reads += 1
        ep.offload.copied_reads += op.copy != NULL
    op.sequence = 0  # it is not a request, so it waits for no response
    queue_push(&ep.initiator.in_flight, op_pop(ep))


cdef int64_t offload_advance(Endpoint* ep, Op* op, int64_t budget) noexcept nogil:
    """Starts more of the op at the head of the queue. Returns the work done: 0 if it must wait."""
    check_locked(ep)
    cdef int64_t work = 0
    cdef ssize_t taken
    if op.moved == 0:
        if ep.offload.could_overtake and not ep.link.ordered:
            return op_put_first(ep, op_round_trip(ep))
        if not may_start(ep, op):
            return 0
        if op.remote.length > PROGRESS_BUDGET > budget:
            pass_again(ep)  # pinning this much would hold up a caller that only posts
            return 0
        if op.remote.length <= MAX_BOUNCED and op.copy == NULL and bounce(op) < 0:
            return -ENOMEM
    while op.moved < op.remote.length and work < budget:
        taken = start_piece(ep, op)
        if taken == -EPERM or taken == -EFAULT:
            return fall_back_to_frames(ep, op, taken) + work
        if taken <= 0:
            return taken or work
        work += PIECE_COST
    if op.moved == op.remote.length:
        finish_starting(ep, op)
    return work


cdef int offload_submit(Endpoint* ep) noexcept nogil:
    """Has the transport send what has been started since the last call."""
    check_locked(ep)
    if ep.offload.submitted == ep.offload.started:
        return 0
    ep.offload.submitted = ep.offload.started
    cdef int result = ep.link.transport.submit(ep.link.handle)
    offload_count_landed(ep)
    return result


cdef void offload_count_landed(Endpoint* ep) noexcept nogil:
    cdef uint64_t landed = ep.link.transport.landed(ep.link.handle)
    if landed != ep.offload.landed:
        ep.offload.landed = landed
        note_peer_active(ep)


cdef void offload_end_read(Endpoint* ep, Op* op) noexcept nogil:
    ep.offload.reads -= 1
    ep.offload.copied_reads -= op.copy != NULL
    if op.copy != NULL and not op.done:
        span_scatter(&op.local, 0, op.copy, op.local.length)

"""Matches the peer's responses to our requests, and ends ops in the order they were issued."""
from libc.string cimport strerror

from pyx.base.errors cimport fail
from pyx.engine.core.endpoint cimport endpoint_changed, protocol_error
from pyx.engine.core.frame_codec cimport payload_of
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_finish, op_pop, queue_finish, take_silent_error
from pyx.engine.core.types cimport (
    OP_CLOSE_FLUSH, OP_FOR_PEER, OP_OFFLOADED, OP_SNAPSHOT, OP_STAGED, queue_pop,
)
from pyx.engine.core.wire cimport FRAME_STRIPED, MAX_ERRNO, RESPONSE_FAILED, needs_response
from pyx.engine.initiator.rma_copy cimport store_signal
from pyx.engine.initiator.rma_offload cimport offload_end_read
from pyx.engine.window.overlap cimport op_deliver_staged
from pyx.includes.api cimport SKIFF_FENCE, SKIFF_LEAVE, SKIFF_READ
from pyx.includes.likelihood cimport unlikely


cdef void finish_fence(Endpoint* ep, Op* op) noexcept nogil:
    cdef int result = 0
    if op.local.base != NULL and not op.done:
        store_signal(op.local.base, op.expected.u64)
    if op.flags & OP_FOR_PEER:
        ep.initiator.fences_for_peer += 1
    elif op.flags & OP_CLOSE_FLUSH:
        ep.initiator.close_flushes_ended += 1
        endpoint_changed(ep)
    elif op.kind == SKIFF_FENCE and not op.done and op.parent == NULL:
        result = -take_silent_error(ep)
    op_finish(op, result)


cdef void complete_ops(Endpoint* ep) noexcept nogil:
    """Ends the oldest ops in flight, as far as they are confirmed, sent and landed."""
    check_locked(ep)
    cdef Op* op = ep.initiator.in_flight.head
    while (op != NULL and op.sequence <= ep.initiator.requests_confirmed
           and op.tx_end <= ep.tx.flushed and op.offload_end <= ep.offload.landed):
        queue_pop(&ep.initiator.in_flight)
        if op.flags & OP_SNAPSHOT:
            ep.initiator.snapshot_bytes -= op.local.length
        else:
            ep.initiator.reads_in_flight -= op.kind == SKIFF_READ or op.kind == SKIFF_LEAVE
        if unlikely(op.flags & OP_STAGED):
            op_deliver_staged(op)
        if unlikely(op.flags & OP_OFFLOADED) and op.kind == SKIFF_READ:
            offload_end_read(ep, op)
        if unlikely(op.kind == SKIFF_FENCE):
            finish_fence(ep, op)
        else:
            op_finish(op, op.result)
        op = ep.initiator.in_flight.head


cdef void note_confirmed(Endpoint* ep, uint64_t sequence) noexcept nogil:
    """The peer has carried out all our requests up to number `sequence`."""
    ep.initiator.requests_confirmed = sequence
    complete_ops(ep)


cdef bint response_fits(const Endpoint* ep, const Frame* frame, const Op* op) noexcept nogil:
    # The stripes' threads may have sent it all before `tx.flushed` counts it.
    if (frame.offset == op.sequence and op.tx_end > ep.tx.flushed
            and not ep.pipeline.tx_stripes.active):
        return False
    if frame.flags & RESPONSE_FAILED:
        return frame.flags == RESPONSE_FAILED and 0 < frame.value <= MAX_ERRNO and frame.length == 0
    if op.kind != SKIFF_READ:
        return frame.flags == 0 and frame.length == 0
    cdef uint64_t left = payload_of(op).length - op.moved
    if frame.flags & FRAME_STRIPED:
        return (frame.flags == FRAME_STRIPED and ep.link.stripes and op.moved == 0
                and frame.length == left)
    return frame.length <= left if frame.flags or op.kernel != NULL else frame.length == left


cdef int fail_refused(int code) noexcept nogil:
    return fail(code, "the peer refused the transfer: %s", strerror(code))


cdef int fail_with_peer_reason(const Endpoint* ep, int code) noexcept nogil:
    """Records the reason in the header extension of the frame that has arrived."""
    if ep.rx_frame.ext == NULL:
        return fail_refused(code)
    return fail(code, "%.*s", <int>ep.rx_frame.header.ext, ep.rx_frame.ext)


cdef int response_match(Endpoint* ep, const Frame* frame, Op** out) noexcept nogil:
    """Finds the op that a response is for. It also confirms every request before that one."""
    cdef Op* op = ep.initiator.in_flight.head
    if not ep.initiator.requests_confirmed < frame.offset <= ep.initiator.requests_sent:
        return protocol_error("a response to no request")
    while op.sequence < frame.offset:
        if needs_response(op.kind) and op.sequence > ep.initiator.requests_confirmed:
            return protocol_error("a request that got no response")
        op = op.next
    if not response_fits(ep, frame, op):
        return protocol_error("a response that does not fit its request")
    if op.kind == SKIFF_FENCE and not frame.flags:
        ep.initiator.tags_taken = min(frame.value, ep.initiator.tags_sent)
    out[0] = op
    note_confirmed(ep, frame.offset - 1)
    return 0


cdef int handle_peer_fenced(Endpoint* ep) noexcept nogil:
    if ep.initiator.peer_fences.head == NULL:
        return protocol_error("a response to no fence")
    finish_fence(ep, queue_pop(&ep.initiator.peer_fences))
    return 0


cdef void fail_ops(Endpoint* ep, int result) noexcept nogil:
    """Ends every op of an endpoint that has ended."""
    check_locked(ep)
    queue_finish(&ep.initiator.in_flight, result)
    while ep.ops.queue.head != NULL:
        op_finish(op_pop(ep), result)
    queue_finish(&ep.initiator.peer_fences, result)
    queue_finish(&ep.mailbox.sends, result)
    queue_finish(&ep.mailbox.receives, result)

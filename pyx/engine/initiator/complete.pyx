"""The initiator's side: takes the peer's answers, and ends ops in the order they were issued."""
from libc.string cimport memcpy, strerror

from pyx.base.errors cimport fail
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.op cimport op_fail, op_finish
from pyx.engine.core.types cimport (
    AT_BODY, AT_PIECES, AT_STRIPES, OP_BACKGROUND, OP_FAREWELL, OP_FOR_PEER, OP_SNAPSHOT, OP_STAGED,
    Arrival, Op, queue_pop,
)
from pyx.engine.core.wire cimport ANSWER_FAILED, ANSWER_PARTIAL, FRAME_STRIPED, MAX_ERRNO, Frame
from pyx.engine.initiator.rma_copy cimport store_signal
from pyx.engine.initiator.rma_offload cimport native_end_read
from pyx.engine.link.rx cimport inflow_into
from pyx.engine.pipeline.staging cimport piece_store
from pyx.engine.progress.blocking_thread cimport is_patient_or_stall
from pyx.engine.target.dispatch cimport wants_reply
from pyx.engine.target.execute cimport room_fill
from pyx.engine.window.overlap cimport op_deliver_staged
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_FENCE, SKIFF_LEAVE, SKIFF_READ
from pyx.includes.likelihood cimport unlikely
from pyx.memory.device_queue cimport LANE_PIECE, lane_finish, lane_return, lane_take


cdef void finish_fence(Endpoint* ep, Op* op) noexcept nogil:
    cdef int result = 0
    if op.local.base != NULL and not op.done:
        store_signal(op.local.base, op.expected.u64)
    if op.flags & OP_FOR_PEER:
        ep.peer_fences_due += 1
    elif op.flags & OP_FAREWELL:
        ep.farewells -= 1
        ep.changed = True
    elif op.kind == SKIFF_FENCE and not op.done and op.parent == NULL:
        result, ep.silent_error = -ep.silent_error, 0
    op_finish(op, result)


cdef void complete_ops(Endpoint* ep) noexcept nogil:
    cdef Op* op = ep.in_flight.head
    while (op != NULL and op.sequence <= ep.requests_answered and op.mark <= ep.outflow.flushed
           and op.native_mark <= ep.native.landed):
        queue_pop(&ep.in_flight)
        if op.flags & OP_SNAPSHOT:
            ep.snapshots_asked -= op.local.length
        else:
            ep.reads_in_flight -= op.kind == SKIFF_READ or op.kind == SKIFF_LEAVE
        if unlikely(op.flags & OP_STAGED):
            op_deliver_staged(op)
        if unlikely(op.flags & OP_BACKGROUND) and op.kind == SKIFF_READ:
            native_end_read(ep, op)
        if unlikely(op.kind == SKIFF_FENCE):
            finish_fence(ep, op)
        else:
            op_finish(op, op.result)
        op = ep.in_flight.head


cdef void note_answered(Endpoint* ep, uint64_t sequence) noexcept nogil:
    ep.requests_answered = sequence
    ep.outflow.unanswered_flushes = 0
    complete_ops(ep)


cdef bint fits(const Endpoint* ep, const Frame* frame, const Op* op) noexcept nogil:
    # The stripes' threads may have sent it all, and not yet have said so.
    if (frame.offset == op.sequence and op.mark > ep.outflow.flushed
            and not ep.outflow.striping.active):
        return False
    if frame.flags & ANSWER_FAILED:
        return frame.flags == ANSWER_FAILED and 0 < frame.value <= MAX_ERRNO and frame.length == 0
    if op.kind != SKIFF_READ:
        return frame.flags == 0 and frame.length == 0
    cdef uint64_t left = op.local.length - op.moved
    if frame.flags & FRAME_STRIPED:
        return (frame.flags == FRAME_STRIPED and ep.stripes and op.moved == 0
                and frame.length == left)
    return frame.length <= left if frame.flags or op.kernel != NULL else frame.length == left


cdef int fail_as_peer_says(const Endpoint* ep, int code) noexcept nogil:
    """For the reason in the extra of the frame that has arrived."""
    if ep.arrival.extra == NULL:
        return fail(code, "the peer refused the transfer: %s", strerror(code))
    return fail(code, "%.*s", <int>ep.arrival.frame.extra, ep.arrival.extra)


cdef int answer_begin(Endpoint* ep) noexcept nogil:
    """An answer speaks of one request, and says that the unanswered ones before it succeeded."""
    cdef const Frame* frame = &ep.arrival.frame
    cdef Op* op = ep.in_flight.head
    if not ep.requests_answered < frame.offset <= ep.requests_sent:
        return protocol_error("an answer to no request")
    while op.sequence < frame.offset:
        if wants_reply(op.kind) and op.sequence > ep.requests_answered:
            return protocol_error("a request that got no reply")
        op = op.next
    if not fits(ep, frame, op):
        return protocol_error("an answer that does not fit its request")
    ep.requests_answered = frame.offset - 1
    ep.arrival.answered = op
    complete_ops(ep)
    if frame.flags & FRAME_STRIPED:
        ep.arrival.stage = AT_STRIPES
    elif op.local.device != NULL and frame.length > 0:
        ep.arrival.stage = AT_PIECES
    if op.done:
        return 0
    if frame.flags & ANSWER_FAILED:
        op_fail(op, fail_as_peer_says(ep, <int>frame.value))
    elif wants_reply(op.kind) and op.kind != SKIFF_READ:
        memcpy(op.local.base, &frame.value, op.local.length)
    return 0


cdef int64_t store_piece(Endpoint* ep, Op* op) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef uint64_t length = min(arrival.length - arrival.position, <uint64_t>LANE_PIECE)
    cdef int64_t moved = room_fill(ep)
    if arrival.received == arrival.position + length:
        # It finishes now, so that cancelling never finds the device writing the buffer.
        op_fail(op, piece_store(arrival.lane, &op.local, op.moved + arrival.position, length))
        op_fail(op, lane_finish(arrival.lane))
        arrival.position = arrival.received
    return moved


cdef int64_t answer_pieces(Endpoint* ep) noexcept nogil:
    """Receives into a buffer on a device."""
    cdef Arrival* arrival = &ep.arrival
    cdef Op* op = arrival.answered
    if arrival.position < arrival.length and not (op.done or op.result):
        if not is_patient_or_stall(ep):
            return 0
        if arrival.lane != NULL:
            return store_piece(ep, op)
        op_fail(op, lane_take(op.local.device, ep.settings, &arrival.lane))
        return 1
    if arrival.lane != NULL:
        lane_return(arrival.lane)
    arrival.lane, arrival.position, arrival.stage = NULL, arrival.received, AT_BODY
    return 1


cdef int64_t answer_step(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef Op* op = arrival.answered
    cdef uint64_t left = arrival.length - arrival.position
    cdef int64_t moved = 0
    if left > 0:
        moved = inflow_into(ep, NULL if op.done or op.result else &op.local,
                            op.moved + arrival.position, left)
    if <uint64_t>moved != left:
        return moved
    op.moved += arrival.length
    if op.kind == SKIFF_READ and op.kernel != NULL and op.invocation.produced != NULL:
        if not op.done:
            op.invocation.produced[0] = op.moved // type_size(op.local_type)
    if not arrival.frame.flags & ANSWER_PARTIAL:
        note_answered(ep, arrival.frame.offset)
    return moved


cdef int take_peer_fenced(Endpoint* ep) noexcept nogil:
    if ep.peer_fences.head == NULL:
        return protocol_error("an answer to no fence")
    finish_fence(ep, queue_pop(&ep.peer_fences))
    return 0

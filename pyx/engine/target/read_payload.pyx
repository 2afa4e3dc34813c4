"""Receives a response to one of our own requests, into that op's buffer."""
from libc.errno cimport EPROTO
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.engine.core.blocking cimport is_patient_or_stall
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport AT_BODY, AT_PIECES, AT_STRIPES, Arrival, Op
from pyx.engine.core.wire cimport ANSWER_FAILED, ANSWER_PARTIAL, FRAME_STRIPED, Frame, wants_reply
from pyx.engine.initiator.complete cimport answer_match, fail_as_peer_says, note_answered
from pyx.engine.link.rx cimport inflow_into
from pyx.engine.pipeline.staging cimport piece_store
from pyx.engine.target.execute cimport room_fill
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_READ
from pyx.memory.device_queue cimport LANE_PIECE, lane_finish, lane_return, lane_take


cdef int answer_begin(Endpoint* ep) noexcept nogil:
    cdef const Frame* frame = &ep.arrival.frame
    cdef Op* op = NULL
    if answer_match(ep, frame, &op) < 0:
        return -EPROTO
    ep.arrival.answered = op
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

"""Receives the response to one of our own requests, with a read's payload, into the op's buffer."""
from libc.errno cimport EPROTO
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.engine.core.blocking cimport may_wait_or_stall
from pyx.engine.core.frame_codec cimport converts_locally, payload_of
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport AT_BODY, AT_PIECES, AT_STRIPES, Op, RxFrame
from pyx.engine.core.wire cimport (
    FRAME_STRIPED, RESPONSE_FAILED, RESPONSE_PARTIAL, Frame, needs_response,
)
from pyx.engine.initiator.complete cimport fail_with_peer_reason, note_confirmed, response_match
from pyx.engine.link.rx cimport rx_into
from pyx.engine.pipeline.staging cimport piece_store
from pyx.engine.target.execute cimport bounce_fill
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_READ
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, device_queue_finish, device_queue_get, device_queue_put,
)


cdef int response_begin(Endpoint* ep) noexcept nogil:
    cdef const Frame* frame = &ep.rx_frame.header
    cdef Op* op = NULL
    if response_match(ep, frame, &op) < 0:
        return -EPROTO
    ep.rx_frame.request = op
    if frame.flags & FRAME_STRIPED:
        ep.rx_frame.stage = AT_STRIPES
    elif (op.local.device != NULL or converts_locally(op)) and frame.length > 0:
        ep.rx_frame.stage = AT_PIECES
    if op.done:
        return 0
    if frame.flags & RESPONSE_FAILED:
        op_fail(op, fail_with_peer_reason(ep, <int>frame.value))
    elif needs_response(op.kind) and op.kind != SKIFF_READ:
        memcpy(op.local.base, &frame.value, op.local.length)
    return 0


cdef int64_t store_piece(Endpoint* ep, Op* op) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef uint64_t length = min(rx_frame.length - rx_frame.position, <uint64_t>BOUNCE_SIZE)
    cdef int64_t moved = bounce_fill(ep)
    if rx_frame.received == rx_frame.position + length:
        # The copy finishes now, so that cancelling never finds the device writing the buffer.
        payload = payload_of(op)
        op_fail(op, piece_store(rx_frame.queue, &payload, op.moved + rx_frame.position, length))
        op_fail(op, device_queue_finish(rx_frame.queue))
        rx_frame.position = rx_frame.received
    return moved


cdef int64_t response_pieces(Endpoint* ep) noexcept nogil:
    """The stage AT_PIECES: receives into a staged span, through a bounce buffer."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Op* op = rx_frame.request
    if rx_frame.position < rx_frame.length and not (op.done or op.result):
        if not may_wait_or_stall(ep):
            return 0
        if rx_frame.queue != NULL:
            return store_piece(ep, op)
        op_fail(op, device_queue_get(op.local.device, ep.settings, &rx_frame.queue))
        return 1
    device_queue_put(rx_frame.queue)
    rx_frame.queue, rx_frame.position, rx_frame.stage = NULL, rx_frame.received, AT_BODY
    return 1


cdef int64_t response_step(Endpoint* ep) noexcept nogil:
    """The stage AT_BODY: receives into host memory, and confirms the request at the end."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Op* op = rx_frame.request
    cdef uint64_t left = rx_frame.length - rx_frame.position
    cdef int64_t moved = 0
    if left > 0:
        moved = rx_into(ep, NULL if op.done or op.result else &op.local,
                        op.moved + rx_frame.position, left)
    if <uint64_t>moved != left:
        return moved
    op.moved += rx_frame.length
    if op.kind == SKIFF_READ and op.kernel != NULL and op.invocation.produced and not op.done:
        op.invocation.produced[0] = op.moved // type_size(op.local_type)
    if not rx_frame.header.flags & RESPONSE_PARTIAL:
        note_confirmed(ep, rx_frame.header.offset)
    return moved

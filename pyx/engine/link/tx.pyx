"""Puts frames on the link: small ones coalesced, large payloads straight from their memory."""
from libc.stdint cimport uint64_t
from posix.uio cimport iovec

from pyx.base.buffer cimport buffer_free
from pyx.base.errors cimport fail_memory
from pyx.engine.core.blocking cimport is_patient_or_stall, pass_again
from pyx.engine.core.types cimport PIECE, Outflow
from pyx.engine.core.wire cimport FRAME_ANSWER, FRAME_STRIPED
from pyx.engine.pipeline.staging cimport piece_fetch, room_of
from pyx.engine.pipeline.stripes cimport stripes_collect, stripes_send
from pyx.includes.likelihood cimport unlikely
from pyx.includes.transport_api cimport (
    SKIFF_LINK_BORROWS, SKIFF_MAX_PIECES, SKIFF_SEND_ALL_STABLE, SKIFF_SEND_PASSIVE,
    SKIFF_SEND_STABLE,
)
from pyx.memory.device_queue cimport LANE_PIECE, lane_return, lane_take
from pyx.memory.span cimport span_gather, span_is_fine, span_pieces

cdef enum:
    ABSORBED_PAYLOAD = 4 << 20
    BLOCK_WORTH_LENDING = 8 << 10


cdef void unstage(Outflow* outflow) noexcept nogil:
    if outflow.lane != NULL:
        lane_return(outflow.lane)
        outflow.lane = NULL


cdef inline char* staged_bytes(const Outflow* outflow) noexcept nogil:
    return room_of(outflow.lane) + (outflow.position - outflow.staged_from)


cdef inline void advance(Outflow* outflow, uint64_t length) noexcept nogil:
    outflow.position += length
    if outflow.position == outflow.payload.length:
        unstage(outflow)


cdef bint pack(Outflow* outflow, uint64_t length) noexcept nogil:
    """Moves the payload's next bytes into the buffer."""
    cdef Buffer* buffer = &outflow.buffer
    if not buffer_reserve(buffer, length):
        return False
    if outflow.lane == NULL:
        span_gather(&outflow.payload, outflow.position, buffer.data + buffer.end, length)
    else:
        memcpy(buffer.data + buffer.end, staged_bytes(outflow), length)
    buffer.end += length
    advance(outflow, length)
    return True


cdef int fetch(Outflow* outflow, const Span* payload, uint64_t position) noexcept nogil:
    outflow.staged_from = position
    outflow.staged_to = min(position + LANE_PIECE, payload.length)
    return piece_fetch(outflow.lane, payload, position, outflow.staged_to - position)


cdef int outflow_stage(Endpoint* ep, const Span* payload) noexcept nogil:
    """Fetches the start of a device's payload ahead of its frame, while only that can fail."""
    if payload.length == 0:
        return 0
    cdef int result = (lane_take(payload.device, ep.settings, &ep.outflow.lane)
                       or fetch(&ep.outflow, payload, 0))
    if result < 0:
        unstage(&ep.outflow)
    return result


cdef bint outflow_lends(const Endpoint* ep, const Span* payload) noexcept nogil:
    """Whether the link may use a stable payload's own pages until the peer has received them."""
    return (payload.length >= WORTH_LENDING and payload.device == NULL
            and (payload.pattern == NULL or payload.pattern.block >= BLOCK_WORTH_LENDING)
            and ep.link.transport.traits & SKIFF_LINK_BORROWS)


cdef int outflow_frame(Endpoint* ep, const Frame* frame, const void* extra, const Span* payload,
                       unsigned flags) noexcept nogil:
    """The payload's memory and pattern are in use until `flushed` reaches `accepted`."""
    cdef Outflow* outflow = &ep.outflow
    cdef bint was_urgent = outflow.urgent
    if not outflow_reserve(ep, frame.extra):
        return fail_memory()
    outflow_put(ep, frame, extra, frame.extra)
    if flags & SKIFF_SEND_PASSIVE:
        outflow.urgent = was_urgent
    if payload != NULL:
        outflow.payload = payload[0]
        outflow.position = 0
        outflow.payload_flags = flags & SKIFF_SEND_STABLE if outflow_lends(ep, payload) else 0
        outflow.accepted += payload.length
        if frame.flags & FRAME_STRIPED:
            return stripes_send(ep, payload, frame.kind != FRAME_ANSWER, outflow.payload_flags)
        if payload.length <= COALESCED_PAYLOAD:
            pack(outflow, payload.length)
    return 0


cdef ssize_t send_some(Endpoint* ep, uint64_t limit) noexcept nogil:
    cdef Outflow* outflow = &ep.outflow
    cdef Buffer* buffer = &outflow.buffer
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef int count = 0
    cdef unsigned flags = 0 if outflow.urgent else SKIFF_SEND_PASSIVE
    cdef uint64_t length = min(outflow.payload.length - outflow.position, limit)
    if ep.pipeline.tx_stripes.active:
        length = 0
    elif outflow.lane != NULL:
        length = min(length, outflow.staged_to - outflow.position)
    elif length > 0 and span_is_fine(&outflow.payload):
        if buffered(buffer) < RESTING_BUFFER and not pack(outflow, min(length, <uint64_t>PIECE)):
            return fail_memory()
        length = 0
    if buffered(buffer) > 0:
        pieces[0].iov_base = buffer.data + buffer.start
        pieces[0].iov_len = buffered(buffer)
        count = 1
    if length > 0 and outflow.lane != NULL:
        pieces[count] = iovec(staged_bytes(outflow), length)
        count += 1
    elif length > 0:
        count += span_pieces(&outflow.payload, outflow.position, &length, pieces + count,
                             SKIFF_MAX_PIECES - count)
        if outflow.payload.pattern == NULL:
            flags |= outflow.payload_flags
        elif outflow.payload_flags and buffered(buffer) == 0:
            flags |= SKIFF_SEND_ALL_STABLE
    cdef ssize_t sent = ep.link.transport.send(ep.link.handle, pieces, count, flags)
    if sent <= 0:
        return sent
    cdef size_t from_buffer = min(<size_t>sent, buffered(buffer))
    buffer.start += from_buffer
    advance(outflow, sent - from_buffer)
    outflow.flushed += sent
    return sent


cdef int64_t bring_up_payload(Endpoint* ep) noexcept nogil:
    """The buffer is empty. 0 means that the payload cannot go on yet."""
    cdef Outflow* outflow = &ep.outflow
    cdef int result = 1
    if ep.pipeline.tx_stripes.active:
        result = stripes_collect(&ep.pipeline.tx_stripes)
        if result > 0:
            outflow.position = outflow.payload.length
            outflow.flushed += outflow.payload.length
    elif outflow.lane != NULL and outflow.position == outflow.staged_to:
        result = is_patient_or_stall(ep) and (fetch(outflow, &outflow.payload, outflow.position)
                                              or 1)
    return result


cdef int64_t outflow_flush(Endpoint* ep, int64_t budget) noexcept nogil:
    """Returns the bytes sent: all of them, about `budget`, or as many as the link took."""
    cdef int64_t total = 0
    cdef ssize_t sent
    while not outflow_is_empty(ep):
        if total >= budget:
            pass_again(ep)
            return total
        sent = bring_up_payload(ep) if buffered(&ep.outflow.buffer) == 0 else 1
        if sent <= 0:
            return sent or total
        if outflow_is_empty(ep):
            total += 1
            break
        sent = send_some(ep, budget)
        if sent < 0:
            return sent
        if sent == 0:
            ep.outflow.blocked = True
            return total
        total += sent
    ep.outflow.urgent = False
    return total


cdef int64_t outflow_flush_buffer(Endpoint* ep) noexcept nogil:
    """The same, and quicker, when the buffer is not empty and no payload follows it."""
    cdef Outflow* outflow = &ep.outflow
    cdef iovec piece = iovec(outflow.buffer.data + outflow.buffer.start, buffered(&outflow.buffer))
    cdef ssize_t sent = ep.link.transport.send(ep.link.handle, &piece, 1, 0 if outflow.urgent
                                               else SKIFF_SEND_PASSIVE)
    outflow.flushed += max(sent, 0)
    outflow.blocked = False
    if unlikely(sent != <ssize_t>piece.iov_len):
        outflow.buffer.start += max(sent, 0)
        return sent if sent < 0 else outflow_flush(ep, PIECE)
    outflow.buffer.start = outflow.buffer.end = 0
    outflow.urgent = False
    return sent


cdef bint outflow_absorb(Endpoint* ep) noexcept nogil:
    """Copies the rest of the payload, if it is modest, so that its owner can have it back."""
    cdef uint64_t left = ep.outflow.payload.length - ep.outflow.position
    if ep.pipeline.tx_stripes.active or (ep.outflow.lane != NULL
                                         and ep.outflow.staged_to < ep.outflow.payload.length):
        return False
    return left <= ABSORBED_PAYLOAD and pack(&ep.outflow, left)


cdef void outflow_clear(Endpoint* ep) noexcept nogil:
    unstage(&ep.outflow)
    buffer_free(&ep.outflow.buffer)

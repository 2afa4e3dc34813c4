"""Puts frames on the link: small ones coalesced, large payloads straight from their memory."""
from libc.stdint cimport uint64_t
from posix.uio cimport iovec

from pyx.base.buffer cimport buffer_free
from pyx.base.errors cimport fail_memory
from pyx.engine.core.blocking cimport may_wait_or_stall, pass_again
from pyx.engine.core.types cimport PIECE, Tx
from pyx.engine.core.wire cimport FRAME_RESPONSE, FRAME_STRIPED
from pyx.engine.pipeline.staging cimport bounce_of, piece_fetch
from pyx.engine.pipeline.stripes cimport stripes_collect, stripes_send
from pyx.includes.likelihood cimport unlikely
from pyx.includes.transport_api cimport (
    SKIFF_LINK_BORROWS, SKIFF_MAX_PIECES, SKIFF_SEND_ALL_STABLE, SKIFF_SEND_PASSIVE,
    SKIFF_SEND_STABLE,
)
from pyx.memory.device_queue cimport BOUNCE_SIZE, device_queue_get, device_queue_put
from pyx.memory.span cimport span_gather, span_has_small_blocks, span_is_staged, span_pieces

cdef enum:
    MAX_ABSORBED = 4 << 20
    ZERO_COPY_BLOCK_THRESHOLD = 8 << 10


cdef void release_bounce(Tx* tx) noexcept nogil:
    if tx.queue != NULL:
        device_queue_put(tx.queue)
        tx.queue = NULL


cdef inline char* staged_bytes(const Tx* tx) noexcept nogil:
    return bounce_of(tx.queue) + (tx.position - tx.staged_from)


cdef inline void advance(Tx* tx, uint64_t length) noexcept nogil:
    tx.position += length
    if tx.position == tx.payload.length:
        release_bounce(tx)


cdef bint copy_to_buffer(Tx* tx, uint64_t length) noexcept nogil:
    """Moves the payload's next bytes into the buffer."""
    cdef Buffer* buffer = &tx.buffer
    if not buffer_reserve(buffer, length):
        return False
    if tx.queue == NULL:
        span_gather(&tx.payload, tx.position, buffer.data + buffer.end, length)
    else:
        memcpy(buffer.data + buffer.end, staged_bytes(tx), length)
    buffer.end += length
    advance(tx, length)
    return True


cdef int fetch_from_device(Tx* tx, const Span* payload, uint64_t position) noexcept nogil:
    tx.staged_from = position
    tx.staged_to = min(position + BOUNCE_SIZE, payload.length)
    return piece_fetch(tx.queue, payload, position, tx.staged_to - position)


cdef int tx_stage(Endpoint* ep, const Span* payload) noexcept nogil:
    """Fetches the first piece before the frame is added, so that a failure fails only the op."""
    check_locked(ep)
    if payload.length == 0:
        return 0
    cdef int result = (device_queue_get(payload.device, ep.settings, &ep.tx.queue)
                       or fetch_from_device(&ep.tx, payload, 0))
    if result < 0:
        release_bounce(&ep.tx)
    return result


cdef bint tx_is_zero_copy(const Endpoint* ep, const Span* payload) noexcept nogil:
    return (payload.length >= ZERO_COPY_THRESHOLD and not span_is_staged(payload)
            and (payload.layout == NULL or payload.layout.block >= ZERO_COPY_BLOCK_THRESHOLD)
            and ep.link.transport.traits & SKIFF_LINK_BORROWS)


cdef int tx_frame(Endpoint* ep, const Frame* frame, const void* ext, const Span* payload,
                  unsigned flags) noexcept nogil:
    cdef Tx* tx = &ep.tx
    cdef bint was_urgent = tx.urgent
    if not tx_reserve(ep, frame.ext):
        return fail_memory()
    tx_put(ep, frame, ext, frame.ext)
    if flags & SKIFF_SEND_PASSIVE:
        tx.urgent = was_urgent
    if payload != NULL:
        tx.payload = payload[0]
        tx.position = 0
        tx.payload_flags = flags & SKIFF_SEND_STABLE if tx_is_zero_copy(ep, payload) else 0
        tx.accepted += payload.length
        if frame.flags & FRAME_STRIPED:
            return stripes_send(ep, payload, frame.kind != FRAME_RESPONSE, tx.payload_flags)
        if payload.length <= COALESCED_PAYLOAD:
            copy_to_buffer(tx, payload.length)
    return 0


cdef ssize_t send_some(Endpoint* ep, uint64_t limit) noexcept nogil:
    """Makes one call of the transport, with the buffer and up to `limit` bytes of payload."""
    cdef Tx* tx = &ep.tx
    cdef Buffer* buffer = &tx.buffer
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef int count = 0
    cdef unsigned flags = 0 if tx.urgent else SKIFF_SEND_PASSIVE
    cdef uint64_t length = min(tx.payload.length - tx.position, limit)
    if ep.pipeline.tx_stripes.active:
        length = 0
    elif tx.queue != NULL:
        length = min(length, tx.staged_to - tx.position)
    elif length > 0 and span_has_small_blocks(&tx.payload):
        if buffered(buffer) < MIN_BUFFER and not copy_to_buffer(tx, min(length, <uint64_t>PIECE)):
            return fail_memory()
        length = 0
    if buffered(buffer) > 0:
        pieces[0].iov_base = buffer.data + buffer.start
        pieces[0].iov_len = buffered(buffer)
        count = 1
    if length > 0 and tx.queue != NULL:
        pieces[count] = iovec(staged_bytes(tx), length)
        count += 1
    elif length > 0:
        count += span_pieces(&tx.payload, tx.position, &length, pieces + count,
                             SKIFF_MAX_PIECES - count)
        if tx.payload.layout == NULL:
            flags |= tx.payload_flags
        elif tx.payload_flags and buffered(buffer) == 0:
            flags |= SKIFF_SEND_ALL_STABLE
    cdef ssize_t sent = ep.link.transport.send(ep.link.handle, pieces, count, flags)
    if sent <= 0:
        return sent
    cdef size_t from_buffer = min(<size_t>sent, buffered(buffer))
    buffer.start += from_buffer
    advance(tx, sent - from_buffer)
    tx.flushed += sent
    return sent


cdef int64_t resume_payload(Endpoint* ep) noexcept nogil:
    """With the buffer empty, collects the stripes' result or fetches a device's next piece. 0 means
    that the payload cannot go on yet."""
    cdef Tx* tx = &ep.tx
    cdef int result = 1
    if ep.pipeline.tx_stripes.active:
        result = stripes_collect(&ep.pipeline.tx_stripes)
        if result > 0:
            tx.position = tx.payload.length
            tx.flushed += tx.payload.length
    elif tx.queue != NULL and tx.position == tx.staged_to:
        result = may_wait_or_stall(ep) and (fetch_from_device(tx, &tx.payload, tx.position) or 1)
    return result


cdef int64_t tx_flush(Endpoint* ep, int64_t budget) noexcept nogil:
    check_locked(ep)
    cdef int64_t total = 0
    cdef ssize_t sent
    while not tx_is_empty(ep):
        if total >= budget:
            pass_again(ep)
            return total
        sent = resume_payload(ep) if buffered(&ep.tx.buffer) == 0 else 1
        if sent <= 0:
            return sent or total
        if tx_is_empty(ep):
            total += 1
            break
        sent = send_some(ep, budget)
        if sent < 0:
            return sent
        if sent == 0:
            ep.tx.blocked = True
            return total
        total += sent
    ep.tx.urgent = False
    return total


cdef int64_t tx_flush_buffer(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef Tx* tx = &ep.tx
    cdef iovec piece = iovec(tx.buffer.data + tx.buffer.start, buffered(&tx.buffer))
    cdef unsigned flags = 0 if tx.urgent else SKIFF_SEND_PASSIVE
    cdef ssize_t sent = ep.link.transport.send(ep.link.handle, &piece, 1, flags)
    tx.flushed += max(sent, 0)
    tx.blocked = False
    if unlikely(sent != <ssize_t>piece.iov_len):
        tx.buffer.start += max(sent, 0)
        return sent if sent < 0 else tx_flush(ep, PIECE)
    tx.buffer.start = tx.buffer.end = 0
    tx.urgent = False
    return sent


cdef bint tx_absorb(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef uint64_t left = ep.tx.payload.length - ep.tx.position
    if ep.pipeline.tx_stripes.active or (ep.tx.queue != NULL
                                         and ep.tx.staged_to < ep.tx.payload.length):
        return False
    return left <= MAX_ABSORBED and copy_to_buffer(&ep.tx, left)


cdef void tx_clear(Endpoint* ep) noexcept nogil:
    release_bounce(&ep.tx)
    buffer_free(&ep.tx.buffer)

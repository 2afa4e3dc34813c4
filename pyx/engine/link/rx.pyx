"""Takes bytes off the link, straight into their destination where that saves a copy."""
from posix.uio cimport iovec

from pyx.base.buffer cimport MIN_BUFFER, Buffer, buffer_reserve, buffered
from pyx.base.errors cimport fail_memory
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport PIECE, PROGRESS_BUDGET, Rx
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.transport_api cimport SKIFF_MAX_PIECES
from pyx.memory.span cimport span_has_small_blocks, span_pieces, span_scatter

cdef enum:
    DIRECT_THRESHOLD = 4096  # from this size a payload is received straight into its target
    MAX_BATCH = 8 * PIECE  # bytes received into the buffer at a time


cdef ssize_t transport_recv(Endpoint* ep, const iovec* pieces, int count,
                            size_t length) noexcept nogil:
    if ep.rx.drained:
        return 0
    cdef ssize_t received = ep.link.transport.recv(ep.link.handle, pieces, count)
    # A short read has emptied the link. Asking again would only delay the response.
    ep.rx.drained = received < <ssize_t>length
    return received


cdef ssize_t refill(Endpoint* ep, uint64_t wanted) noexcept nogil:
    """Receives into the buffer. Returns how many bytes it then holds."""
    cdef Buffer* buffer = &ep.rx.buffer
    cdef iovec space
    if ep.rx.drained:
        return buffered(buffer)
    space.iov_len = min(max(wanted, <uint64_t>(MIN_BUFFER // 2)), <uint64_t>MAX_BATCH)
    if likely(buffered(buffer) == 0 and buffer.capacity >= space.iov_len):
        buffer.start = buffer.end = 0
    elif not buffer_reserve(buffer, space.iov_len):
        return fail_memory()
    space.iov_base = buffer.data + buffer.end
    cdef ssize_t received = transport_recv(ep, &space, 1, space.iov_len)
    ep.rx.bytes = buffer.data + buffer.start
    if unlikely(received < 0):
        return received
    buffer.end += received
    return buffered(buffer)


cdef int64_t rx_peek(Endpoint* ep, size_t needed, uint64_t wanted) noexcept nogil:
    cdef Rx* rx = &ep.rx
    cdef ssize_t available
    check_locked(ep)
    if rx.available < needed:
        if ep.link.transport.view != NULL:
            rx_return(ep)
            available = ep.link.transport.view(ep.link.handle, <const void**>&rx.bytes)
        else:
            available = refill(ep, wanted)
        if unlikely(available < 0):
            return available
        rx.available = available
        if rx.available < needed:
            return 0
    # A ring's space is returned piece by piece, so that the sender keeps working.
    return min(rx.available, wanted,
               <uint64_t>(PIECE if ep.link.transport.view != NULL else MAX_BATCH))


cdef void rx_skip(Endpoint* ep, size_t length) noexcept nogil:
    cdef Rx* rx = &ep.rx
    rx.bytes += length
    rx.available -= length
    rx.received += length
    if ep.link.transport.view == NULL:
        rx.buffer.start += length
        return
    rx.consumed += length
    if rx.consumed >= PIECE // 2:
        rx_return(ep)


cdef int64_t rx_into(Endpoint* ep, const Span* target, uint64_t position,
                     uint64_t length) noexcept nogil:
    check_locked(ep)
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef int count
    cdef int64_t moved
    if (ep.rx.available == 0 and ep.link.transport.view == NULL and length >= DIRECT_THRESHOLD
            and target != NULL and not span_has_small_blocks(target)):
        length = min(length, <uint64_t>PROGRESS_BUDGET)
        count = span_pieces(target, position, &length, pieces, SKIFF_MAX_PIECES)
        moved = transport_recv(ep, pieces, count, length)
        ep.rx.received += max(moved, 0)
        return moved
    moved = rx_peek(ep, 1, length)
    if moved > 0:
        if target != NULL:
            span_scatter(target, position, ep.rx.bytes, moved)
        rx_skip(ep, moved)
    return moved


cdef void rx_return(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if ep.rx.consumed > 0:
        ep.link.transport.consume(ep.link.handle, ep.rx.consumed)
        ep.rx.consumed = 0


cdef uint64_t rx_unread(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef const void* arrived
    if not ep.link.immediate or ep.error or ep.link.transport.view == NULL:
        return 0
    cdef ssize_t count = ep.link.transport.view(ep.link.handle, &arrived)
    return count if count >= 0 else 1

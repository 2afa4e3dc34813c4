"""Takes bytes off the link, straight into their destination where that saves a copy."""
from libc.string cimport memcpy
from posix.uio cimport iovec

from pyx.base.buffer cimport RESTING_BUFFER, Buffer, buffer_reserve, buffered
from pyx.base.errors cimport fail_memory
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport PIECE, PUMP_BUDGET, Inflow
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.transport_api cimport SKIFF_MAX_PIECES
from pyx.memory.span cimport span_is_fine, span_pieces, span_scatter

cdef enum:
    DIRECT_PAYLOAD = 4096
    BATCH = 8 * PIECE  # received at a time when staging


cdef ssize_t receive(Endpoint* ep, const iovec* pieces, int count, size_t length) noexcept nogil:
    if ep.inflow.dry:
        return 0
    cdef ssize_t received = ep.link.transport.recv(ep.link.handle, pieces, count)
    # A short read has emptied the link. Asking again would only delay the answer.
    ep.inflow.dry = received < <ssize_t>length
    return received


cdef ssize_t refill(Endpoint* ep, uint64_t wanted) noexcept nogil:
    cdef Buffer* buffer = &ep.inflow.buffer
    cdef iovec room
    if ep.inflow.dry:
        return buffered(buffer)
    room.iov_len = min(max(wanted, <uint64_t>(RESTING_BUFFER // 2)), <uint64_t>BATCH)
    if likely(buffered(buffer) == 0 and buffer.capacity >= room.iov_len):
        buffer.start = buffer.end = 0
    elif not buffer_reserve(buffer, room.iov_len):
        return fail_memory()
    room.iov_base = buffer.data + buffer.end
    cdef ssize_t received = receive(ep, &room, 1, room.iov_len)
    ep.inflow.bytes = buffer.data + buffer.start
    if unlikely(received < 0):
        return received
    buffer.end += received
    return buffered(buffer)


cdef int64_t inflow_peek(Endpoint* ep, size_t needed, uint64_t wanted) noexcept nogil:
    """Shows from `needed` to `wanted` bytes at `inflow.bytes`, or returns 0."""
    cdef Inflow* inflow = &ep.inflow
    cdef ssize_t available
    check_locked(ep)
    if inflow.available < needed:
        if ep.link.transport.view != NULL:
            inflow_return(ep)
            available = ep.link.transport.view(ep.link.handle, <const void**>&inflow.bytes)
        else:
            available = refill(ep, wanted)
        if unlikely(available < 0):
            return available
        inflow.available = available
        if inflow.available < needed:
            return 0
    # A ring's room goes back piece by piece, so that the sender keeps working.
    return min(inflow.available, wanted,
               <uint64_t>(PIECE if ep.link.transport.view != NULL else BATCH))


cdef void inflow_skip(Endpoint* ep, size_t length) noexcept nogil:
    cdef Inflow* inflow = &ep.inflow
    inflow.bytes += length
    inflow.available -= length
    ep.inflow.received += length
    if ep.link.transport.view == NULL:
        inflow.buffer.start += length
        return
    inflow.consumed += length
    if inflow.consumed >= PIECE // 2:
        inflow_return(ep)


cdef bint inflow_set_aside(Endpoint* ep) noexcept nogil:
    """Goes on in the spare buffer, so that bytes just skipped stay valid while more come in."""
    cdef Inflow* inflow = &ep.inflow
    if not buffer_reserve(&inflow.spare, inflow.available + BATCH):
        return False
    inflow.bytes = <char*>memcpy(inflow.spare.data, inflow.bytes, inflow.available)
    inflow.spare.end, inflow.buffer.start = inflow.available, inflow.buffer.end
    inflow.buffer, inflow.spare = inflow.spare, inflow.buffer
    return True


cdef void inflow_return(Endpoint* ep) noexcept nogil:
    """Gives the room of skipped bytes back to the sender."""
    if ep.inflow.consumed > 0:
        ep.link.transport.consume(ep.link.handle, ep.inflow.consumed)
        ep.inflow.consumed = 0


cdef int64_t inflow_into(Endpoint* ep, const Span* target, uint64_t position,
                         uint64_t length) noexcept nogil:
    """Moves up to `length` bytes to the target, or drops them if it is NULL."""
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef int count
    cdef int64_t moved
    if (ep.inflow.available == 0 and ep.link.transport.view == NULL and length >= DIRECT_PAYLOAD
            and target != NULL and not span_is_fine(target)):
        length = min(length, <uint64_t>PUMP_BUDGET)
        count = span_pieces(target, position, &length, pieces, SKIFF_MAX_PIECES)
        moved = receive(ep, pieces, count, length)
        ep.inflow.received += max(moved, 0)
        return moved
    moved = inflow_peek(ep, 1, length)
    if moved > 0:
        if target != NULL:
            span_scatter(target, position, ep.inflow.bytes, moved)
        inflow_skip(ep, moved)
    return moved


cdef uint64_t unread_bytes(Endpoint* ep) noexcept nogil:
    """What an instant link is holding for us. Its end counts as a byte."""
    cdef const void* arrived
    if not ep.link.instant or ep.error or ep.link.transport.view == NULL:
        return 0
    cdef ssize_t count = ep.link.transport.view(ep.link.handle, &arrived)
    return count if count >= 0 else 1

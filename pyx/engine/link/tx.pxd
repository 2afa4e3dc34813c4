from libc.stdint cimport int64_t
from libc.string cimport memcpy

from pyx.base.buffer cimport RESTING_BUFFER, Buffer, buffer_reserve, buffered
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.wire cimport Frame
from pyx.includes.likelihood cimport likely
from pyx.memory.span cimport Span

cdef enum:
    COALESCED_PAYLOAD = 1024
    WORTH_LENDING = 128 << 10

cdef extern int outflow_frame(Endpoint* ep, const Frame* frame, const void* extra,
                              const Span* payload, unsigned flags) noexcept nogil
cdef extern int outflow_stage(Endpoint* ep, const Span* payload) noexcept nogil
cdef extern void outflow_clear(Endpoint* ep) noexcept nogil
cdef extern bint outflow_lends(const Endpoint* ep, const Span* payload) noexcept nogil
cdef extern int64_t outflow_flush(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern int64_t outflow_flush_buffer(Endpoint* ep) noexcept nogil
cdef extern bint outflow_absorb(Endpoint* ep) noexcept nogil


cdef inline bint outflow_reserve(Endpoint* ep, size_t extra) noexcept nogil:
    """Makes room for a frame, and for a payload that is small enough to be copied behind it."""
    cdef size_t room = sizeof(Frame) + extra + COALESCED_PAYLOAD
    cdef Buffer* buffer = &ep.outflow.buffer
    return likely(buffer.capacity - buffer.end >= room) or buffer_reserve(buffer, room)


cdef inline void outflow_put(Endpoint* ep, const Frame* frame, const void* following,
                             size_t length) noexcept nogil:
    """Into room that is reserved."""
    check_locked(ep)
    cdef char* place = ep.outflow.buffer.data + ep.outflow.buffer.end
    cdef Frame* header = <Frame*>place
    # Field by field: loading several at once would wait for the stores that have just made them.
    header.kind, header.flags, header.op = frame.kind, frame.flags, frame.op
    header.type, header.extra, header.offset = frame.type, frame.extra, frame.offset
    header.length, header.value = frame.length, frame.value
    if length > 0:
        memcpy(place + sizeof(Frame), following, length)
    ep.outflow.buffer.end += sizeof(Frame) + length
    ep.outflow.accepted += sizeof(Frame) + length
    ep.outflow.urgent = True
    ep.outflow.frames += 1


cdef inline bint outflow_has_payload(const Endpoint* ep) noexcept nogil:
    return ep.outflow.position < ep.outflow.payload.length


cdef inline bint outflow_is_ready(const Endpoint* ep) noexcept nogil:
    """Whether another frame may be added."""
    return not outflow_has_payload(ep) and buffered(&ep.outflow.buffer) < RESTING_BUFFER // 2


cdef inline bint outflow_is_empty(const Endpoint* ep) noexcept nogil:
    return ep.outflow.flushed == ep.outflow.accepted


cdef inline void outflow_set_blocked(Endpoint* ep, bint blocked) noexcept nogil:
    ep.outflow.blocked = blocked

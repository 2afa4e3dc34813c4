# Frames to the link. All of these need the endpoint's lock.
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from pyx.base.buffer cimport MIN_BUFFER, Buffer, buffer_reserve, buffered
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.wire cimport Frame
from pyx.includes.likelihood cimport likely
from pyx.memory.span cimport Span

cdef enum:
    COALESCED_PAYLOAD = 1024  # up to this size a payload is copied behind its header
    ZERO_COPY_THRESHOLD = 128 << 10

# Adds a frame. Its payload's memory and layout are in use until `flushed` reaches `accepted`. Call
# tx_stage first for a payload on a device.
cdef extern int tx_stage(Endpoint* ep, const Span* payload) noexcept nogil
cdef extern int tx_frame(Endpoint* ep, const Frame* frame, const void* ext, const Span* payload,
                         unsigned flags) noexcept nogil

# Whether the link may use a stable payload's own pages until the peer has received them.
cdef extern bint tx_is_zero_copy(const Endpoint* ep, const Span* payload) noexcept nogil

# Returns the bytes sent: all of them, about `budget`, or as many as the link took.
cdef extern int64_t tx_flush(Endpoint* ep, int64_t budget) noexcept nogil

# The same, and quicker, when the buffer is not empty and no payload follows it.
cdef extern int64_t tx_flush_buffer(Endpoint* ep) noexcept nogil

# Copies the rest of the payload, if that is small enough, so that its owner can have it back.
cdef extern bint tx_absorb(Endpoint* ep) noexcept nogil

cdef extern void tx_clear(Endpoint* ep) noexcept nogil


cdef inline bint tx_reserve(Endpoint* ep, size_t ext) noexcept nogil:
    """Reserves space for a frame, and for a payload that is small enough to be copied behind it."""
    cdef size_t size = sizeof(Frame) + ext + COALESCED_PAYLOAD
    cdef Buffer* buffer = &ep.tx.buffer
    return likely(buffer.capacity - buffer.end >= size) or buffer_reserve(buffer, size)


cdef inline void tx_put(Endpoint* ep, const Frame* frame, const void* bytes,
                        size_t length) noexcept nogil:
    """Appends a header and `length` more bytes, in space from tx_reserve."""
    check_locked(ep)
    cdef char* place = ep.tx.buffer.data + ep.tx.buffer.end
    cdef Frame* header = <Frame*>place
    # Field by field: loading several at once would wait for the stores that have just made them.
    header.kind, header.flags, header.op = frame.kind, frame.flags, frame.op
    header.type, header.ext, header.offset = frame.type, frame.ext, frame.offset
    header.length, header.value = frame.length, frame.value
    if length > 0:
        memcpy(place + sizeof(Frame), bytes, length)
    ep.tx.buffer.end += sizeof(Frame) + length
    ep.tx.accepted += sizeof(Frame) + length
    ep.tx.urgent = True
    ep.tx.frames += 1


cdef inline bint tx_has_payload(const Endpoint* ep) noexcept nogil:
    return ep.tx.position < ep.tx.payload.length


cdef inline bint tx_is_ready(const Endpoint* ep) noexcept nogil:
    """Whether another frame may be added."""
    return not tx_has_payload(ep) and buffered(&ep.tx.buffer) < MIN_BUFFER // 2


cdef inline bint tx_is_empty(const Endpoint* ep) noexcept nogil:
    return ep.tx.flushed == ep.tx.accepted


cdef inline void tx_set_blocked(Endpoint* ep, bint blocked) noexcept nogil:
    ep.tx.blocked = blocked


cdef inline void tx_count_carried_frame(Endpoint* ep) noexcept nogil:
    """The transport has put one in the peer's stream, and the two sides' counts must agree."""
    ep.tx.accepted += sizeof(Frame)
    ep.tx.flushed += sizeof(Frame)
    ep.tx.frames += 1

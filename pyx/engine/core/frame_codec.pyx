"""Writes and reads a request's header and its extension."""
from libc.string cimport memcpy, memset

from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.wire cimport FRAME_CALL
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_LAUNCH, SKIFF_MAX_DIMS, SKIFF_MAX_PARAMETERS, SKIFF_NOTIFY,
    SKIFF_READ, SKIFF_SCALED, SKIFF_WRITE, skiff_scalar,
)
from pyx.includes.likelihood cimport unlikely
from pyx.memory.layout cimport MAX_SEGMENTS, is_vectored, segment_position, segments_of
from pyx.memory.span cimport layout_size

cdef const uint64_t MAX_CALL_LENGTH = 0x100000000000000  # so that no change of type overflows


cdef Frame request_frame(const Op* op) noexcept nogil:
    cdef unsigned flags = op.flags & (SKIFF_NOTIFY | SKIFF_SCALED)
    if op.local_type or op.invocation != NULL:
        flags |= FRAME_CALL
    return Frame(op.kind, flags, op.op, op.type, 0, op.offset, op.remote.length, op.operand.u64)


cdef size_t append(char* out, size_t at, const void* bytes, size_t size) noexcept nogil:
    if out != NULL and size > 0:
        memcpy(out + at, bytes, size)
    return at + size


cdef inline size_t wire_size_of(const Layout* layout) noexcept nogil:
    return layout_size(layout) if layout != NULL else 0


cdef size_t layout_write(const Layout* layout, char* out, size_t at) noexcept nogil:
    return append(out, at, layout, wire_size_of(layout))


cdef size_t header_ext_write(const Op* op, const IpcKey* ipc_key, char* out,
                             size_t at) noexcept nogil:
    """For a request that has FRAME_CALL. `ipc_key` is NULL unless the source is sent by handle."""
    cdef Call call
    cdef IpcSource ipc_source
    memset(&call, 0, sizeof(call))
    if op.invocation != NULL:
        call = op.invocation.call
    call.local_type, call.has_ipc_source = op.local_type, ipc_key != NULL
    at = append(out, at, &call, sizeof(call))
    if op.invocation != NULL:
        at = append(out, at, op.invocation.arguments, call.argument_count * sizeof(uint64_t))
    if ipc_key != NULL:
        ipc_source.ipc_key, ipc_source.layout_size = ipc_key[0], wire_size_of(op.local.layout)
        ipc_source.first = op.moved
        ipc_source.count = op.local.length // type_size(op.local_type or op.type)
        at = layout_write(op.local.layout, out, append(out, at, &ipc_source, sizeof(ipc_source)))
    return layout_write(wire_layout(op), out, at)


cdef int layout_read(char* bytes, size_t size, Layout** layout) noexcept nogil:
    layout[0] = <Layout*>bytes if size > 0 else NULL
    if size > 0 and (size < sizeof(Layout) or layout[0].ndim > SKIFF_MAX_DIMS
                     or size != layout_size(layout[0])):
        return protocol_error("a malformed layout")
    return 0


cdef int vectored_read(const Frame* frame, Layout* layout, size_t size) noexcept nogil:
    cdef size_t at
    cdef bint is_sound = (frame.kind in (SKIFF_WRITE, SKIFF_READ) and not frame.flags & SKIFF_NOTIFY
                          and 0 < layout.start_count <= MAX_SEGMENTS and size == layout_size(layout)
                          and segments_of(layout)[layout.start_count - 1].end == frame.length)
    cdef size_t count = layout.start_count if is_sound else 0
    for at in range(count):
        is_sound &= segments_of(layout)[at].end > segment_position(layout, at)
    if not is_sound:
        return protocol_error("a malformed layout")
    layout.block = frame.length // layout.start_count
    return 0


cdef bint call_suits_request(const Frame* frame, const Call* call) noexcept nogil:
    if frame.kind == SKIFF_LAUNCH:
        return call.slot and not call.has_ipc_source
    return ((frame.kind == SKIFF_WRITE or (frame.kind == SKIFF_READ and not call.has_ipc_source))
            and frame.length <= MAX_CALL_LENGTH and type_size(frame.type) > 0
            and (type_size(call.local_type) > 0 or not (call.local_type or call.slot)))


cdef size_t call_read(const Frame* frame, char* ext, ExtFields* fields) noexcept nogil:
    """Returns where the request's layout starts, or 0 if the call is malformed."""
    cdef const Call* call = <Call*>ext
    if (frame.ext < sizeof(Call) or call.argument_count > SKIFF_MAX_PARAMETERS
            or not call_suits_request(frame, call)):
        return 0
    cdef size_t end = sizeof(Call) + call.argument_count * sizeof(uint64_t)
    fields.call, fields.arguments = call, <uint64_t*>(call + 1)
    if not call.has_ipc_source:
        return end if end <= frame.ext else 0
    fields.ipc_source = <IpcSource*>(ext + end)
    end += sizeof(IpcSource)
    cdef uint64_t elements = frame.length // type_size(frame.type)
    if (end > frame.ext or fields.ipc_source.layout_size > frame.ext - end
            or fields.ipc_source.first > elements
            or fields.ipc_source.count > elements - fields.ipc_source.first
            or layout_read(ext + end, fields.ipc_source.layout_size, &fields.source_layout) < 0):
        return 0
    return end + fields.ipc_source.layout_size


cdef int header_ext_read(const Frame* frame, char* ext, ExtFields* fields) noexcept nogil:
    cdef size_t start = 0
    fields[0] = ExtFields(NULL, NULL, NULL, NULL, NULL)
    if frame.flags & FRAME_CALL or frame.kind == SKIFF_LAUNCH:
        start = call_read(frame, ext, fields)
        if start == 0:
            return protocol_error("a malformed call")
    elif frame.kind == SKIFF_COMPARE_SWAP:
        if frame.ext != sizeof(skiff_scalar):
            return protocol_error("a compare-and-swap with no expected value")
        return 0
    if (frame.ext - start >= sizeof(Layout) and is_vectored(<Layout*>(ext + start))
            and not (fields.call != NULL and fields.call.slot)):
        fields.layout = <Layout*>(ext + start)
        return vectored_read(frame, fields.layout, frame.ext - start)
    return layout_read(ext + start, frame.ext - start, &fields.layout)


cdef uint64_t local_length(uint64_t length, unsigned type, unsigned local_type) noexcept nogil:
    return length // type_size(type) * type_size(local_type) if local_type else length


cdef Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil:
    cdef Fusion fusion
    fusion.op, fusion.type, fusion.source_type = frame.op, frame.type, local_type or frame.type
    fusion.scaled, fusion.scale.u64 = frame.flags & SKIFF_SCALED, frame.value
    return fusion


cdef bint converts_locally(const Op* op) noexcept nogil:
    return (unlikely(op.local_type) and op.kernel == NULL
            and type_size(op.local_type) + (op.kind == SKIFF_READ) > type_size(op.type))


cdef Span span_converted(const Span* span, unsigned type, unsigned wire_type) noexcept nogil:
    cdef Span converted = span[0]
    converted.length = local_length(span.length, type, wire_type)
    converted.type, converted.wire_type = type, wire_type
    return converted


cdef Span payload_of(const Op* op) noexcept nogil:
    return span_converted(&op.local, op.local_type, op.type) if converts_locally(op) else op.local

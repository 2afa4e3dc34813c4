"""A request's header and its extra bytes, written and read."""
from libc.string cimport memcpy, memset

from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.wire cimport FRAME_CALL
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_LAUNCH, SKIFF_MAX_DIMS, SKIFF_MAX_PARAMETERS, SKIFF_NOTIFY,
    SKIFF_READ, SKIFF_SCALED, SKIFF_WRITE, skiff_scalar,
)
from pyx.memory.span cimport pattern_size

cdef const uint64_t LONGEST_CALL = 0x100000000000000  # so that no change of type overflows


cdef Frame request_frame(const Op* op) noexcept nogil:
    cdef unsigned flags = op.flags & (SKIFF_NOTIFY | SKIFF_SCALED)
    if op.local_type or op.invocation != NULL:
        flags |= FRAME_CALL
    return Frame(op.kind, flags, op.op, op.type, 0, op.offset, op.remote.length, op.operand.u64)


cdef uint64_t local_length(uint64_t length, unsigned type, unsigned local_type) noexcept nogil:
    """How many bytes the initiator has for `length` of the window's."""
    return length // type_size(type) * type_size(local_type) if local_type else length


cdef size_t put(char* out, size_t at, const void* bytes, size_t size) noexcept nogil:
    if out != NULL and size > 0:
        memcpy(out + at, bytes, size)
    return at + size


cdef inline size_t size_of(const Pattern* pattern) noexcept nogil:
    return pattern_size(pattern) if pattern != NULL else 0


cdef size_t pattern_write(const Pattern* pattern, char* out, size_t at) noexcept nogil:
    return put(out, at, pattern, size_of(pattern))


cdef size_t extras_write(const Op* op, const Share* share, char* out, size_t at) noexcept nogil:
    """The extra of a request that has FRAME_CALL."""
    cdef Call call
    cdef Loan loan
    memset(&call, 0, sizeof(call))
    if op.invocation != NULL:
        call = op.invocation.call
    call.local_type, call.lent = op.local_type, share != NULL
    at = put(out, at, &call, sizeof(call))
    if op.invocation != NULL:
        at = put(out, at, op.invocation.arguments, call.argument_count * sizeof(uint64_t))
    if share != NULL:
        loan.share, loan.pattern_size = share[0], size_of(op.local.pattern)
        loan.first, loan.count = op.moved, op.local.length // type_size(op.local_type or op.type)
        at = pattern_write(op.local.pattern, out, put(out, at, &loan, sizeof(loan)))
    return pattern_write(op.remote.pattern, out, at)


cdef int pattern_read(char* bytes, size_t size, Pattern** pattern) noexcept nogil:
    pattern[0] = <Pattern*>bytes if size > 0 else NULL
    if size > 0 and (size < sizeof(Pattern) or pattern[0].ndim > SKIFF_MAX_DIMS
                     or size != pattern_size(pattern[0])):
        return protocol_error("a malformed layout")
    return 0


cdef bint suits_kind(const Frame* frame, const Call* call) noexcept nogil:
    if frame.kind == SKIFF_LAUNCH:
        return call.slot and not call.lent
    return ((frame.kind == SKIFF_WRITE
             or (frame.kind == SKIFF_READ and call.slot and not call.lent))
            and frame.length <= LONGEST_CALL and type_size(frame.type) > 0
            and (type_size(call.local_type) > 0 or not (call.local_type or call.slot)))


cdef size_t call_read(const Frame* frame, char* extra, Extras* extras) noexcept nogil:
    """Returns where the request's pattern starts, or 0 if the call is malformed."""
    cdef const Call* call = <Call*>extra
    if (frame.extra < sizeof(Call) or call.argument_count > SKIFF_MAX_PARAMETERS
            or not suits_kind(frame, call)):
        return 0
    cdef size_t end = sizeof(Call) + call.argument_count * sizeof(uint64_t)
    extras.call, extras.arguments = call, <uint64_t*>(call + 1)
    if not call.lent:
        return end if end <= frame.extra else 0
    extras.loan = <Loan*>(extra + end)
    end += sizeof(Loan)
    cdef uint64_t elements = frame.length // type_size(frame.type)
    if (end > frame.extra or extras.loan.pattern_size > frame.extra - end
            or extras.loan.first > elements or extras.loan.count > elements - extras.loan.first
            or pattern_read(extra + end, extras.loan.pattern_size, &extras.lent_pattern) < 0):
        return 0
    return end + extras.loan.pattern_size


cdef int extras_read(const Frame* frame, char* extra, Extras* extras) noexcept nogil:
    cdef size_t start = 0
    extras[0] = Extras(NULL, NULL, NULL, NULL, NULL)
    if frame.flags & FRAME_CALL or frame.kind == SKIFF_LAUNCH:
        start = call_read(frame, extra, extras)
        if start == 0:
            return protocol_error("a malformed call")
    elif frame.kind == SKIFF_COMPARE_SWAP:
        if frame.extra != sizeof(skiff_scalar):
            return protocol_error("a compare-and-swap with no expected value")
        return 0
    return pattern_read(extra + start, frame.extra - start, &extras.pattern)


cdef Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil:
    cdef Fusion fusion
    fusion.op, fusion.type, fusion.source_type = frame.op, frame.type, local_type or frame.type
    fusion.scaled, fusion.scale.u64 = frame.flags & SKIFF_SCALED, frame.value
    return fusion

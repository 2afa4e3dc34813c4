"""RMA that this thread's CPU carries out: loads and stores, or the transport's put and get."""
from libc.errno cimport ECONNRESET, EFAULT, EPERM
from libc.string cimport memcpy, memmove
from posix.uio cimport iovec

from pyx.base.errors cimport fail
from pyx.base.parallel_copy cimport parallel_copy
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport INLINE_BUDGET, OP_AWAITS_ACK, Endpoint
from pyx.engine.window.remote cimport remote_refuse_native
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, SKIFF_SIGNAL,
    SKIFF_TAGGED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_set, memory_fence
from pyx.includes.transport_api cimport (
    SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_MAX_PIECES, skiff_errand,
)
from pyx.memory.span cimport Span, span_copy, span_has_small_blocks, span_pieces, span_row
from pyx.memory.stream_copy cimport STREAM_COPY_THRESHOLD, stream_copy

cdef enum:
    MAX_COPY_STEP = 8 << 20  # bytes before the endpoint's lock is offered to others


cdef void store_signal(void* place, uint64_t value) noexcept nogil:
    """Stores 8 bytes after all earlier stores, and atomically if they are aligned."""
    if <size_t>place % 8 == 0:
        atomic_set(<uint64_t*>place, value)
    else:
        memory_fence()
        memcpy(place, &value, 8)
        memory_fence()


cdef void stream_blocks(const Span* target, const Span* source, uint64_t position,
                        uint64_t end) noexcept nogil:
    while position < end:
        to = span_row(target, position, end - position)
        origin = span_row(source, position, to.size)
        stream_copy(to.start, origin.start, origin.size)
        position += origin.size


cdef int copy_mapped(void* context, uint64_t position, uint64_t length) noexcept nogil:
    cdef Op* op = <Op*>context
    cdef const Span* target = &op.remote if op.kind == SKIFF_WRITE else &op.local
    cdef const Span* source = &op.local if op.kind == SKIFF_WRITE else &op.remote
    if (target.length >= STREAM_COPY_THRESHOLD
            and not (span_has_small_blocks(target) or span_has_small_blocks(source))):
        stream_blocks(target, source, position, position + length)
    elif target.layout != NULL or source.layout != NULL:
        span_copy(target, source, position, length)
    elif length > 0:
        memmove(target.base + position, source.base + position, length)
    memory_fence()
    return 0


cdef int copy_native(void* context, uint64_t position, uint64_t length) noexcept nogil:
    cdef Op* op = <Op*>context
    cdef Endpoint* ep = op.endpoint
    cdef iovec local[SKIFF_MAX_PIECES]
    cdef iovec remote[SKIFF_MAX_PIECES]
    cdef uint64_t end = position + length
    cdef int local_count, remote_count
    cdef ssize_t moved
    move = ep.link.transport.put if op.kind == SKIFF_WRITE else ep.link.transport.get
    while position < end:
        length = end - position
        local_count = span_pieces(&op.local, position, &length, local, SKIFF_MAX_PIECES)
        remote_count = span_pieces(&op.remote, position, &length, remote, SKIFF_MAX_PIECES)
        moved = move(ep.link.handle, op.target.native, local, local_count, remote, remote_count)
        if moved < 0:
            return moved
        position += moved
    return 0


cdef bint try_inline_request(Op* op) noexcept nogil:
    """Has a polling peer make a small copy. That beats a system call, or a store followed by a
    notification. False if the op is unchanged.
    """
    cdef Endpoint* ep = op.endpoint
    if (not (op.path == SKIFF_PATH_NATIVE or op.flags & SKIFF_NOTIFY) or op.moved > 0
            or ep.link.transport.express == NULL
            or op.local.layout != NULL or op.remote.layout != NULL):
        return False
    if op.flags & SKIFF_NOTIFY and (op.flags & SKIFF_TAGGED or ep.initiator.tags_sent):
        return False  # it would overtake the tags that are still in the link
    cdef skiff_errand inline_request = skiff_errand(op.kind, op.flags & SKIFF_NOTIFY, op.offset,
                                                    op.local.length, op.local.base)
    cdef int outcome = ep.link.transport.express(ep.link.handle, &inline_request)
    if outcome == SKIFF_EXPRESS_DECLINED:
        return False
    op.flags &= ~SKIFF_NOTIFY
    if outcome == SKIFF_EXPRESS_DONE:
        op.moved = op.local.length
    else:
        op.path = SKIFF_PATH_FRAMES
        op.flags |= OP_AWAITS_ACK if op.kind == SKIFF_WRITE else 0
    return True


cdef int64_t rma_copy_step(Op* op, uint64_t budget) noexcept nogil:
    """Moves the op's next bytes. If the transport refuses, the op falls back to frames."""
    check_locked(op.endpoint)
    if op.kind == SKIFF_SIGNAL:
        store_signal(op.remote.base, op.operand.u64)
        op.moved = 8
        return 8
    if try_inline_request(op):
        return 1
    cdef uint64_t length = min(op.remote.length - op.moved, budget if budget <= INLINE_BUDGET
                               else <uint64_t>MAX_COPY_STEP)
    cdef const Span* destination = &op.remote if op.kind == SKIFF_WRITE else &op.local
    copy = copy_mapped if op.path == SKIFF_PATH_MAPPED else copy_native
    # A layout's blocks may overlap, and then the last must win, so one thread writes them all.
    cdef int result = (parallel_copy(copy, op, op.moved, length) if length > INLINE_BUDGET
                       and (destination.layout == NULL or op.vectored != NULL)
                       else copy(op, op.moved, length))
    if result == 0:
        op.moved += length
        return length
    op.moved = 0
    if result == -EPERM:
        fail(EPERM, "%s is no longer used, because the kernel now refuses it",
             op.endpoint.link.transport.native_name)
        remote_refuse_native(op.target)
    elif result != -EFAULT:
        return fail(ECONNRESET, "its memory is gone")
    # After EFAULT the memory may still be good: the kernel cannot pin every kind of page.
    op.path = SKIFF_PATH_FRAMES
    return 1

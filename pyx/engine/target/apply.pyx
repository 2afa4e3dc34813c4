"""Applies fused writes, reductions and atomics to host windows, one piece at a time."""
from libc.errno cimport ESTALE
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from pyx.engine.core.blocking cimport blocking_begin, blocking_end, may_block_or_stall, pass_again
from pyx.engine.core.frame_codec cimport fusion_of
from pyx.engine.core.types cimport PIECE, RxFrame
from pyx.engine.link.rx cimport rx_peek, rx_skip
from pyx.engine.pipeline.range_lock cimport find_backing, set_range, update_lock_of
from pyx.engine.target.respond cimport respond_before_blocking
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.fused.ops.spans cimport Fusion, spans_fuse, spans_reduce
from pyx.includes.api cimport SKIFF_FETCH_ADD, SKIFF_REDUCE, SKIFF_SUM
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely
from pyx.memory.span cimport Span, contiguous
from pyx.memory.update_lock cimport (
    Claim, Range, claim_start, update_lock_acquire, update_lock_release, update_lock_unless_slow,
)


cdef int check_cancelled(const void* endpoint) noexcept nogil:
    cdef const Endpoint* ep = <const Endpoint*>endpoint
    return -ESTALE if atomic_get(&ep.error) or atomic_get(&ep.rx_frame.window.revoked) else 0


cdef int await_update_lock(Endpoint* ep, Claim* claim) noexcept nogil:
    """The blocking thread queues for the lock. If it polled, a run of launches would starve it."""
    if not may_block_or_stall(ep) or respond_before_blocking(ep):
        return 0
    blocking_begin(ep)
    find_backing(ep.rx_frame.window)
    set_range(claim.ranges, ep.rx_frame.window, &ep.rx_frame.target, claim.ranges.written)
    update_lock_acquire(update_lock_of(NULL), claim, check_cancelled, ep)
    cdef int result = blocking_end(ep)
    if result < 0 and claim.held:
        unlock_target(claim)
    pass_again(ep)
    return result or claim.held


cdef int lock_target(Endpoint* ep, Claim* claim, Range* range) noexcept nogil:
    """Takes the update lock for the request's bytes, and may unlock the endpoint meanwhile. Returns
    1, or 0 to be tried again, or the endpoint's error.
    """
    set_range(range, ep.rx_frame.window, &ep.rx_frame.target,
              ep.rx_frame.header.kind != SKIFF_REDUCE)
    claim_start(claim, range, 1, NULL, False)
    return (1 if likely(update_lock_unless_slow(update_lock_of(NULL), claim))
            else await_update_lock(ep, claim))


cdef void unlock_target(Claim* claim) noexcept nogil:
    update_lock_release(update_lock_of(NULL), claim)


cdef int64_t apply_fused_write(Endpoint* ep) noexcept nogil:
    cdef size_t size = type_size(ep.rx_frame.header.type)
    cdef uint64_t left = ep.rx_frame.header.length - ep.rx_frame.position
    cdef int64_t length = rx_peek(ep, size, left)
    cdef Claim claim
    cdef Range range
    cdef int64_t locked = lock_target(ep, &claim, &range) if length > 0 else length
    if locked <= 0:
        return locked
    length -= length % size
    cdef Fusion fusion = fusion_of(&ep.rx_frame.header, 0)
    cdef Span source = contiguous(ep.rx.bytes, length)
    spans_fuse(NULL, &fusion, &ep.rx_frame.target, ep.rx_frame.position, &source, 0, length // size)
    unlock_target(&claim)
    rx_skip(ep, length)
    return length


cdef int64_t apply_reduction(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef const Frame* frame = &rx_frame.header
    cdef uint64_t length = min(rx_frame.length - rx_frame.position, <uint64_t>PIECE)
    cdef Claim claim
    cdef Range range
    cdef int locked = lock_target(ep, &claim, &range)
    if locked <= 0:
        return locked
    spans_reduce(NULL, frame.op, frame.type, &rx_frame.target, rx_frame.position,
                 length // type_size(frame.type), &rx_frame.value)
    unlock_target(&claim)
    return length


cdef void update_element(const Frame* frame, const void* expected, char* element,
                         skiff_scalar* old) noexcept nogil:
    """Carries out an atomic. The caller holds the update lock."""
    memcpy(old, element, frame.length)
    if frame.kind == SKIFF_FETCH_ADD:
        fused_apply(SKIFF_SUM, frame.type, element, frame.length, <const char*>&frame.value, 1,
                    NULL)
    elif memcmp(element, expected, frame.length) == 0:
        memcpy(element, &frame.value, frame.length)


cdef int64_t apply_atomic(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Claim claim
    cdef Range range
    cdef int locked = lock_target(ep, &claim, &range)
    if locked <= 0:
        return locked
    update_element(&rx_frame.header, rx_frame.ext, rx_frame.target.base, &rx_frame.value)
    unlock_target(&claim)
    return rx_frame.length

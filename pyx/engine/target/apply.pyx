"""Runs fused writes, reductions and atomics on host windows, one piece at a time."""
from libc.errno cimport ESTALE
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from pyx.base.parallel_copy cimport run_both
from pyx.engine.core.blocking cimport (
    is_runner_or_stall, pass_again, runner_come_back, runner_go_away,
)
from pyx.engine.core.frame_codec cimport fusion_of
from pyx.engine.core.types cimport PIECE, Arrival
from pyx.engine.link.rx cimport inflow_peek, inflow_set_aside, inflow_skip
from pyx.engine.pipeline.range_lock cimport lock_of, seek_backing, set_range
from pyx.engine.target.respond cimport runner_replies_first
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.fused.ops.spans cimport Fusion, spans_fuse, spans_reduce
from pyx.includes.api cimport SKIFF_FETCH_ADD, SKIFF_REDUCE, SKIFF_SUM
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely
from pyx.memory.span cimport Span, contiguous
from pyx.memory.update_lock cimport (
    Claim, Range, claim_start, updates_lock, updates_lock_unless_slow, updates_unlock,
)

cdef struct Relay:
    Endpoint* endpoint
    const char* piece
    uint64_t length
    uint64_t to_come
    Claim* claim


cdef int arrival_patience(const void* endpoint) noexcept nogil:
    cdef const Endpoint* ep = <const Endpoint*>endpoint
    return -ESTALE if atomic_get(&ep.error) or atomic_get(&ep.arrival.window.revoked) else 0


cdef int await_kernel(Endpoint* ep, Claim* claim) noexcept nogil:
    """The runner queues for the memory. If it only polled, launches in a row would starve it."""
    if not is_runner_or_stall(ep) or runner_replies_first(ep):
        return 0
    runner_go_away(ep)
    seek_backing(ep.arrival.window)
    set_range(claim.ranges, ep.arrival.window, &ep.arrival.target, claim.ranges.written)
    updates_lock(lock_of(NULL), claim, arrival_patience, ep)
    cdef int result = runner_come_back(ep)
    if result < 0 and claim.held:
        arrival_unlock(claim)
    pass_again(ep)
    return result or claim.held


cdef int arrival_lock(Endpoint* ep, Claim* claim, Range* range) noexcept nogil:
    """1, or 0 to be tried again, or the endpoint's error. It may unlock the endpoint meanwhile."""
    set_range(range, ep.arrival.window, &ep.arrival.target, ep.arrival.frame.kind != SKIFF_REDUCE)
    claim_start(claim, range, 1, NULL, False)
    return 1 if likely(updates_lock_unless_slow(lock_of(NULL), claim)) else await_kernel(ep, claim)


cdef void arrival_unlock(Claim* claim) noexcept nogil:
    updates_unlock(lock_of(NULL), claim)


cdef int64_t apply_reduction(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef const Frame* frame = &arrival.frame
    cdef uint64_t length = min(arrival.length - arrival.position, <uint64_t>PIECE)
    cdef Claim claim
    cdef Range range
    cdef int locked = arrival_lock(ep, &claim, &range)
    if locked <= 0:
        return locked
    spans_reduce(NULL, frame.op, frame.type, &arrival.target, arrival.position,
                 length // type_size(frame.type), &arrival.total)
    arrival_unlock(&claim)
    return length


cdef void apply_relayed(void* context) noexcept nogil:
    """Lets go of the update lock."""
    cdef Relay* relay = <Relay*>context
    cdef const Arrival* arrival = &relay.endpoint.arrival
    cdef const Frame* frame = &arrival.frame
    cdef Fusion fusion = fusion_of(frame, 0)
    cdef Span source = contiguous(relay.piece, relay.length)
    spans_fuse(NULL, &fusion, &arrival.target, arrival.position, &source, 0,
               relay.length // type_size(frame.type))
    arrival_unlock(relay.claim)


cdef void receive_next(void* context) noexcept nogil:
    # If the link has failed, the next look at it will say so again.
    cdef Relay* relay = <Relay*>context
    inflow_peek(relay.endpoint, relay.endpoint.inflow.available + 1, relay.to_come)


cdef int64_t apply_arriving(Endpoint* ep) noexcept nogil:
    cdef size_t size = type_size(ep.arrival.frame.type)
    cdef uint64_t left = ep.arrival.frame.length - ep.arrival.position
    cdef int64_t length = inflow_peek(ep, size, left)
    cdef Claim claim
    cdef Range range
    cdef int64_t locked = arrival_lock(ep, &claim, &range) if length > 0 else length
    if locked <= 0:
        return locked
    length -= length % size
    cdef Relay relay = Relay(ep, ep.inflow.bytes, length, left - length, &claim)
    if ep.link.transport.view != NULL or min(relay.length, relay.to_come) < PIECE:
        apply_relayed(&relay)
        inflow_skip(ep, length)
        return length
    # Receiving and applying each take all the memory bandwidth of a core.
    inflow_skip(ep, length)
    if inflow_set_aside(ep):
        run_both(receive_next, apply_relayed, &relay)
    else:
        apply_relayed(&relay)
    return length


cdef void update_element(const Frame* frame, const void* expected, char* element,
                         skiff_scalar* old) noexcept nogil:
    """With the update lock."""
    memcpy(old, element, frame.length)
    if frame.kind == SKIFF_FETCH_ADD:
        fused_apply(SKIFF_SUM, frame.type, element, frame.length, <const char*>&frame.value, 1,
                    NULL)
    elif memcmp(element, expected, frame.length) == 0:
        memcpy(element, &frame.value, frame.length)


cdef int64_t apply_atomic(Endpoint* ep) noexcept nogil:
    cdef Arrival* arrival = &ep.arrival
    cdef Claim claim
    cdef Range range
    cdef int locked = arrival_lock(ep, &claim, &range)
    if locked <= 0:
        return locked
    update_element(&arrival.frame, arrival.extra, arrival.target.base, &arrival.total)
    arrival_unlock(&claim)
    return arrival.length

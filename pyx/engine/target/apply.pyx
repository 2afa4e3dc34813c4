"""Runs fused writes, reductions and atomics on host windows, one piece at a time."""
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from pyx.base.parallel_copy cimport run_both
from pyx.engine.core.types cimport PIECE, Arrival
from pyx.engine.link.rx cimport inflow_peek, inflow_set_aside, inflow_skip
from pyx.engine.pipeline.range_lock cimport arrival_lock, arrival_unlock
from pyx.fused.ops.builtin cimport fused_apply, type_size
from pyx.fused.ops.spans cimport spans_fuse, spans_reduce
from pyx.includes.api cimport SKIFF_FETCH_ADD, SKIFF_SCALED, SKIFF_SUM
from pyx.memory.span cimport Span, contiguous
from pyx.memory.update_lock cimport Claim, Range

cdef struct Relay:
    Endpoint* endpoint
    const char* piece
    uint64_t length
    uint64_t to_come
    Claim* claim


cdef Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil:
    cdef Fusion fusion
    fusion.op, fusion.type, fusion.source_type = frame.op, frame.type, local_type or frame.type
    fusion.scaled, fusion.scale.u64 = frame.flags & SKIFF_SCALED, frame.value
    return fusion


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
    if ep.transport.view != NULL or min(relay.length, relay.to_come) < PIECE:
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

"""Copies to or from a device as fast as the memory at the other end allows."""
from libc.math cimport INFINITY
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.base.system cimport core_count
from pyx.base.thread_pool cimport crew_send
from pyx.engine.pipeline.staging cimport piece_fetch, piece_store
from pyx.fused.ops.spans cimport spans_copy
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace
from pyx.includes.threads cimport futex_wait, futex_wake
from pyx.memory.device_queue cimport LANE_PIECE, Lane, lane_finish, lane_return, lane_take
from pyx.memory.devices cimport host_memory_pin
from pyx.memory.span cimport span_is_disjoint

cdef enum:
    MOST_HANDS = 8
    PIECES_PER_HAND = 2

# A copy between a device and memory that it cannot reach, through pinned rooms.
cdef struct Staging:
    const Span* target
    const Span* source
    const skiff_settings* settings
    uint64_t next
    uint64_t end
    int hands
    int result
    char reason[SKIFF_MAX_TEXT]


cdef int stage_pieces(Staging* staging, Lane* lane) noexcept nogil:
    cdef uint64_t position, length
    cdef int result = 0
    while result == 0 and not atomic_get(&staging.result):
        position = atomic_add(&staging.next, LANE_PIECE) - LANE_PIECE
        if position >= staging.end:
            break
        length = min(staging.end - position, <uint64_t>LANE_PIECE)
        result = (piece_fetch(lane, staging.source, position, length)
                  or piece_store(lane, staging.target, position, length))
    return lane_finish(lane) or result


cdef void stage(void* context, int unused) noexcept nogil:
    cdef Staging* staging = <Staging*>context
    cdef Lane* lane = NULL
    cdef int result = lane_take(<Device*>(staging.target.device if staging.target.device != NULL
                                          else staging.source.device), staging.settings, &lane)
    if result == 0:
        result = stage_pieces(staging, lane)
        lane_return(lane)
    if result < 0 and atomic_replace(&staging.result, 0, result):
        snprintf(staging.reason, sizeof(staging.reason), "%s", last_error())
    if atomic_add(&staging.hands, -1) == 0:
        futex_wake(&staging.hands)


cdef int copy_staged(const skiff_settings* settings, const Span* target, const Span* source,
                     uint64_t position, uint64_t length) noexcept nogil:
    """One core cannot feed a device, so several do."""
    cdef Staging staging
    cdef uint64_t wanted = min(length // (PIECES_PER_HAND * LANE_PIECE), <uint64_t>MOST_HANDS)
    cdef int hands
    staging.target, staging.source, staging.settings = target, source, settings
    staging.next, staging.end, staging.hands, staging.result = position, position + length, 1, 0
    if wanted > 1 and span_is_disjoint(target):
        for _ in range(1, min(<int>wanted, core_count() // 2)):
            atomic_add(&staging.hands, 1)
            if crew_send(stage, &staging, 0) < 0:
                atomic_add(&staging.hands, -1)
    stage(&staging, 0)
    hands = atomic_get(&staging.hands)
    while hands > 0:
        futex_wait(&staging.hands, hands, INFINITY)
        hands = atomic_get(&staging.hands)
    return fail(-staging.result, "%s", staging.reason) if staging.result < 0 else 0


cdef int copy_at_once(const skiff_settings* settings, Device* device, const Span* target,
                      const Span* source, uint64_t position, uint64_t length) noexcept nogil:
    cdef Lane* lane = NULL
    cdef int result = lane_take(device, settings, &lane)
    if result == 0:
        result = spans_copy(lane, target, position, source, position, length)
        result = lane_finish(lane) or result
        lane_return(lane)
    return result


cdef int ferry(const skiff_settings* settings, Device* device, const Span* target,
               const Span* source, uint64_t position, uint64_t length) noexcept nogil:
    cdef const Span* other = source if target.device == device else target
    if other.device != NULL or (other.pattern == NULL
                                and host_memory_pin(device, other.base, other.length)):
        return copy_at_once(settings, device, target, source, position, length)
    return copy_staged(settings, target, source, position, length)

"""Copies to or from a device as fast as the memory at the other end allows."""
from libc.math cimport INFINITY
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.base.system cimport core_count
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.pipeline.staging cimport piece_fetch, piece_store
from pyx.fused.ops.spans cimport spans_copy
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace
from pyx.includes.threads cimport futex_wait, futex_wake
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, DeviceQueue, device_queue_finish, device_queue_get, device_queue_put,
)
from pyx.memory.devices cimport host_memory_pin
from pyx.memory.span cimport span_is_disjoint

cdef enum:
    MAX_THREADS = 8
    PIECES_PER_THREAD = 2

# A copy between a device and memory that it cannot reach, through pinned rooms.
cdef struct Staging:
    const Span* target
    const Span* source
    const skiff_settings* settings
    uint64_t next
    uint64_t end
    int threads
    int result
    char reason[SKIFF_MAX_TEXT]


cdef int stage_pieces(Staging* staging, DeviceQueue* queue) noexcept nogil:
    cdef uint64_t position, length
    cdef int result = 0
    while result == 0 and not atomic_get(&staging.result):
        position = atomic_add(&staging.next, BOUNCE_SIZE) - BOUNCE_SIZE
        if position >= staging.end:
            break
        length = min(staging.end - position, <uint64_t>BOUNCE_SIZE)
        result = (piece_fetch(queue, staging.source, position, length)
                  or piece_store(queue, staging.target, position, length))
    return device_queue_finish(queue) or result


cdef void stage(void* context, int unused) noexcept nogil:
    cdef Staging* staging = <Staging*>context
    cdef DeviceQueue* queue = NULL
    cdef int result = device_queue_get(<Device*>(staging.target.device if staging.target.device
                                                 != NULL else staging.source.device),
                                       staging.settings, &queue)
    if result == 0:
        result = stage_pieces(staging, queue)
        device_queue_put(queue)
    if result < 0 and atomic_replace(&staging.result, 0, result):
        snprintf(staging.reason, sizeof(staging.reason), "%s", last_error())
    if atomic_add(&staging.threads, -1) == 0:
        futex_wake(&staging.threads)


cdef int copy_staged(const skiff_settings* settings, const Span* target, const Span* source,
                     uint64_t position, uint64_t length) noexcept nogil:
    """One core cannot feed a device, so several do."""
    cdef Staging staging
    cdef uint64_t wanted = min(length // (PIECES_PER_THREAD * BOUNCE_SIZE), <uint64_t>MAX_THREADS)
    cdef int threads
    staging.target, staging.source, staging.settings = target, source, settings
    staging.next, staging.end, staging.threads, staging.result = position, position + length, 1, 0
    if wanted > 1 and span_is_disjoint(target):
        for _ in range(1, min(<int>wanted, core_count() // 2)):
            atomic_add(&staging.threads, 1)
            if thread_pool_run(stage, &staging, 0) < 0:
                atomic_add(&staging.threads, -1)
    stage(&staging, 0)
    threads = atomic_get(&staging.threads)
    while threads > 0:
        futex_wait(&staging.threads, threads, INFINITY)
        threads = atomic_get(&staging.threads)
    return fail(-staging.result, "%s", staging.reason) if staging.result < 0 else 0


cdef int copy_at_once(const skiff_settings* settings, Device* device, const Span* target,
                      const Span* source, uint64_t position, uint64_t length) noexcept nogil:
    cdef DeviceQueue* queue = NULL
    cdef int result = device_queue_get(device, settings, &queue)
    if result == 0:
        result = spans_copy(queue, target, position, source, position, length)
        result = device_queue_finish(queue) or result
        device_queue_put(queue)
    return result


cdef int device_copy(const skiff_settings* settings, Device* device, const Span* target,
                     const Span* source, uint64_t position, uint64_t length) noexcept nogil:
    cdef const Span* other = source if target.device == device else target
    if other.device != NULL or (other.layout == NULL
                                and host_memory_pin(device, other.base, other.length)):
        return copy_at_once(settings, device, target, source, position, length)
    return copy_staged(settings, target, source, position, length)

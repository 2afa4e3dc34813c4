"""Copies to or from a device: directly if it can reach the other memory, or else staged."""
from libc.math cimport INFINITY
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.base.system cimport core_count
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.pipeline.staging cimport piece_fetch, piece_store
from pyx.fused.ops.builtin cimport type_size
from pyx.fused.ops.spans cimport spans_copy, spans_fuse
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

# A copy between a device and memory that it cannot reach, through pinned bounce buffers.
cdef struct StagedCopy:
    const Span* target
    const Span* source
    const skiff_settings* settings
    uint64_t next  # the position of the next piece that no thread has taken; atomic
    uint64_t end
    int threads  # still running; atomic
    int result  # the first failure; atomic
    char reason[SKIFF_MAX_TEXT]


cdef void staging_thread(void* context, int unused) noexcept nogil:
    cdef StagedCopy* copy = <StagedCopy*>context
    cdef DeviceQueue* queue = NULL
    cdef const Span* on_device = copy.target if copy.target.device != NULL else copy.source
    cdef uint64_t position, length
    cdef int result = device_queue_get(<Device*>on_device.device, copy.settings, &queue)
    if result == 0:
        while result == 0 and not atomic_get(&copy.result):
            position = atomic_add(&copy.next, BOUNCE_SIZE) - BOUNCE_SIZE
            if position >= copy.end:
                break
            length = min(copy.end - position, <uint64_t>BOUNCE_SIZE)
            result = (piece_fetch(queue, copy.source, position, length)
                      or piece_store(queue, copy.target, position, length))
        result = device_queue_finish(queue) or result
        device_queue_put(queue)
    if result < 0 and atomic_replace(&copy.result, 0, result):
        snprintf(copy.reason, sizeof(copy.reason), "%s", last_error())
    if atomic_add(&copy.threads, -1) == 0:
        futex_wake(&copy.threads)


cdef int copy_staged(const skiff_settings* settings, const Span* target, const Span* source,
                     uint64_t position, uint64_t length) noexcept nogil:
    """One core cannot feed a device, so several do."""
    cdef StagedCopy copy
    cdef uint64_t wanted = min(length // (PIECES_PER_THREAD * BOUNCE_SIZE), <uint64_t>MAX_THREADS)
    copy.target, copy.source, copy.settings = target, source, settings
    copy.next, copy.end, copy.threads, copy.result = position, position + length, 1, 0
    if wanted > 1 and span_is_disjoint(target):
        for _ in range(1, min(<int>wanted, core_count() // 2)):
            atomic_add(&copy.threads, 1)
            if thread_pool_run(staging_thread, &copy, 0) < 0:
                atomic_add(&copy.threads, -1)
    staging_thread(&copy, 0)
    cdef int threads = atomic_get(&copy.threads)
    while threads > 0:
        futex_wait(&copy.threads, threads, INFINITY)
        threads = atomic_get(&copy.threads)
    return fail(-copy.result, "%s", copy.reason) if copy.result < 0 else 0


cdef int device_copy(const skiff_settings* settings, Device* device, const Span* target,
                     const Span* source, uint64_t position, uint64_t length) noexcept nogil:
    cdef const Span* far_side = source if target.device == device else target
    if far_side.device == NULL and (far_side.layout != NULL
                                    or not host_memory_pin(device, far_side.base, far_side.length)):
        return copy_staged(settings, target, source, position, length)
    cdef DeviceQueue* queue = NULL
    cdef int result = device_queue_get(device, settings, &queue)
    if result == 0:
        result = spans_copy(queue, target, position, source, position, length)
        result = device_queue_finish(queue) or result
        device_queue_put(queue)
    return result


cdef int device_convert(const skiff_settings* settings, const Fusion* fusion, const Span* target,
                        const Span* source) noexcept nogil:
    cdef DeviceQueue* queue = NULL
    cdef int result = device_queue_get(<Device*>target.device, settings, &queue)
    if result == 0:
        result = spans_fuse(queue, fusion, target, 0, source, 0,
                            target.length // type_size(fusion.type))
        result = device_queue_finish(queue) or result
        device_queue_put(queue)
    return result

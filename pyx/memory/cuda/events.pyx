"""Pooled CUDA events, which track the work on a program's streams."""
from libc.errno cimport EBUSY
from libc.stdlib cimport calloc

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_READY, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, CU_EVENT_DISABLE_TIMING, cu,
    cuda_check,
)
from pyx.memory.cuda.context cimport Gpu, SavedContext, cuda_enter, cuda_leave, cuda_start
from pyx.memory.memory_ops cimport Device


cdef struct PooledEvent:
    PooledEvent* next
    void* event


cdef void release_event(Device* device, void* pooled) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    if pooled == NULL or cuda_start() < 0:
        return
    pthread_mutex_lock(&gpu.events_lock)
    (<PooledEvent*>pooled).next = <PooledEvent*>gpu.idle_events
    gpu.idle_events = pooled
    pthread_mutex_unlock(&gpu.events_lock)


cdef int record(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int status = 0
    pthread_mutex_lock(&gpu.events_lock)
    cdef PooledEvent* pooled = <PooledEvent*>gpu.idle_events
    if pooled != NULL:
        gpu.idle_events = pooled.next
    pthread_mutex_unlock(&gpu.events_lock)
    if pooled == NULL:
        pooled = <PooledEvent*>calloc(1, sizeof(PooledEvent))
        if pooled == NULL:
            return fail_memory()
    if pooled.event == NULL:
        status = cu().EventCreate(&pooled.event, CU_EVENT_DISABLE_TIMING)
    status = status or cu().EventRecord(pooled.event, stream)
    if status == 0:
        out[0] = pooled
    else:
        release_event(&gpu.device, pooled)
    return cuda_check(status, "follow the array's stream, which must be of the array's device")


cdef int record_if_busy(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int capturing = False
    cdef int status = cu().StreamIsCapturing(stream, &capturing)
    if status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or (status == 0 and capturing):
        # Even a query would spoil the capture.
        return fail(EBUSY, "the array's stream is being captured into a CUDA graph; name another")
    status = status or cu().StreamQuery(stream)
    if status == CUDA_ERROR_NOT_READY:
        return record(gpu, stream, out)
    return cuda_check(status, "follow the array's stream")


cdef int record_event(Device* device, void* stream, void** out) noexcept nogil:
    cdef SavedContext saved
    cdef int result = cuda_enter(device, &saved)
    out[0] = NULL
    if result == 0:
        result = record_if_busy(<Gpu*>device, stream, out)
        cuda_leave(&saved)
    return result


cdef int query_event(Device* device, void* pooled) noexcept nogil:
    cdef SavedContext saved
    cdef int status = cuda_enter(device, &saved)
    if status < 0:
        return status
    status = cu().EventQuery((<PooledEvent*>pooled).event)
    cuda_leave(&saved)
    if status == CUDA_ERROR_NOT_READY:
        return 0
    return cuda_check(status, "finish the work on the array's stream") or 1


cdef void cuda_add_events(MemoryOps* ops) noexcept nogil:
    ops.record_event = record_event
    ops.query_event = query_event
    ops.release_event = release_event

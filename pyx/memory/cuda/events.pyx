"""Follows the program's CUDA streams with events."""
from libc.errno cimport EBUSY
from libc.stdlib cimport calloc

from pyx.base.errors cimport fail, fail_memory
from pyx.base.system cimport sleep_with_backoff
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport now
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_INITIALIZED, CUDA_ERROR_NOT_READY, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
    CU_EVENT_DISABLE_TIMING, cu, cuda_check,
)
from pyx.memory.cuda.context cimport Gpu, SavedContext, cuda_enter, cuda_leave_with, cuda_start
from pyx.memory.cuda.streams cimport PER_THREAD_STREAM
from pyx.memory.cuda.work_context cimport cuda_may_have_waiting_stream
from pyx.memory.memory_ops cimport Device

cdef const double RECORD_WAIT = 0.01  # seconds

cdef enum:
    RECORDING = -1

cdef struct PooledEvent:
    PooledEvent* next
    Gpu* gpu
    void* event
    void* stream
    int status  # of recording it, or RECORDING; atomic
    int references  # atomic


cdef void release_event(Device* device, void* event) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    cdef PooledEvent* pooled = <PooledEvent*>event
    if pooled == NULL or cuda_start() < 0 or atomic_add(&pooled.references, -1) > 0:
        return
    pthread_mutex_lock(&gpu.events_lock)
    pooled.next, gpu.idle_events = <PooledEvent*>gpu.idle_events, pooled
    pthread_mutex_unlock(&gpu.events_lock)


cdef void record_now(void* event, int unused) noexcept nogil:
    cdef PooledEvent* pooled = <PooledEvent*>event
    cdef SavedContext saved
    cdef int status = CUDA_ERROR_NOT_INITIALIZED
    if cuda_enter(&pooled.gpu.device, &saved) == 0:
        status = (0 if pooled.event != NULL
                  else cu().EventCreate(&pooled.event, CU_EVENT_DISABLE_TIMING))
        status = cuda_leave_with(&saved, status or cu().EventRecord(pooled.event, pooled.stream))
    atomic_set(&pooled.status, status)
    release_event(&pooled.gpu.device, pooled)


cdef int check_recorded(int status) noexcept nogil:
    return cuda_check(status, "follow the array's stream, which must be of the array's device")


cdef int record(Gpu* gpu, void* stream, void** out) noexcept nogil:
    pthread_mutex_lock(&gpu.events_lock)
    cdef PooledEvent* pooled = <PooledEvent*>gpu.idle_events
    if pooled != NULL:
        gpu.idle_events = pooled.next
    pthread_mutex_unlock(&gpu.events_lock)
    if pooled == NULL:
        pooled = <PooledEvent*>calloc(1, sizeof(PooledEvent))
        if pooled == NULL:
            return fail_memory()
    pooled.gpu, pooled.stream, pooled.status, pooled.references = gpu, stream, RECORDING, 2
    # Beside a waiting stream the call may block, as work_context.pyx explains.
    if (not cuda_may_have_waiting_stream(&gpu.device) or <size_t>stream == PER_THREAD_STREAM
            or thread_pool_run(record_now, pooled, 0) < 0):
        record_now(pooled, 0)
    cdef double since = now()
    while atomic_get(&pooled.status) == RECORDING and now() < since + RECORD_WAIT:
        sleep_with_backoff(since)
    cdef int status = max(atomic_get(&pooled.status), 0)
    if status == 0:
        out[0] = pooled
    else:
        release_event(&gpu.device, pooled)
    return check_recorded(status)


cdef int record_if_busy(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int capturing = False
    cdef int status = cu().StreamIsCapturing(stream, &capturing)
    if status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or (status == 0 and capturing):
        # Even a query would spoil the capture.
        return fail(EBUSY, "the array's stream is being captured into a CUDA graph; name another, "
                    "or enqueue the transfer")
    status = status or cu().StreamQuery(stream)
    if status == CUDA_ERROR_NOT_READY:
        return record(gpu, stream, out)
    return cuda_check(status, "follow the array's stream")


cdef int record_event(Device* device, void* stream, void** out) noexcept nogil:
    cdef SavedContext saved
    out[0] = NULL
    return (cuda_enter(device, &saved)
            or cuda_leave_with(&saved, record_if_busy(<Gpu*>device, stream, out)))


cdef int query_event(Device* device, void* event) noexcept nogil:
    cdef PooledEvent* pooled = <PooledEvent*>event
    cdef SavedContext saved
    cdef int recorded = atomic_get(&pooled.status)
    cdef int status = check_recorded(max(recorded, 0)) or cuda_enter(device, &saved)
    if status < 0:
        return status
    status = cuda_leave_with(&saved, cu().StreamQuery(pooled.stream) if recorded == RECORDING
                             else cu().EventQuery(pooled.event))
    if status == CUDA_ERROR_NOT_READY:
        return 0
    return cuda_check(status, "finish the work on the array's stream") or 1


cdef void cuda_add_events(MemoryOps* ops) noexcept nogil:
    ops.record_event = record_event
    ops.query_event = query_event
    ops.release_event = release_event

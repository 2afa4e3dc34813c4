"""Follows a program's streams with pooled events."""
from libc.errno cimport EBUSY
from libc.stdlib cimport calloc

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_NOT_READY, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, CU_EVENT_DISABLE_TIMING, cu,
    cuda_check,
)
from pyx.memory.cuda.context cimport Gpu, Visit, cuda_enter, cuda_leave, cuda_start
from pyx.memory.memory_ops cimport Device


cdef struct Mark:
    Mark* next
    void* event


cdef void forget(Device* device, void* mark) noexcept nogil:
    cdef Gpu* gpu = <Gpu*>device
    if mark == NULL or cuda_start() < 0:
        return
    pthread_mutex_lock(&gpu.marks_lock)
    (<Mark*>mark).next = <Mark*>gpu.idle_marks
    gpu.idle_marks = mark
    pthread_mutex_unlock(&gpu.marks_lock)


cdef int record(Gpu* gpu, void* stream, void** out) noexcept nogil:
    cdef int status = 0
    pthread_mutex_lock(&gpu.marks_lock)
    cdef Mark* mark = <Mark*>gpu.idle_marks
    if mark != NULL:
        gpu.idle_marks = mark.next
    pthread_mutex_unlock(&gpu.marks_lock)
    if mark == NULL:
        mark = <Mark*>calloc(1, sizeof(Mark))
        if mark == NULL:
            return fail_memory()
    if mark.event == NULL:
        status = cu().EventCreate(&mark.event, CU_EVENT_DISABLE_TIMING)
    status = status or cu().EventRecord(mark.event, stream)
    if status == 0:
        out[0] = mark
    else:
        forget(&gpu.device, mark)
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


cdef int mark_stream(Device* device, void* stream, void** out) noexcept nogil:
    cdef Visit visit
    cdef int result = cuda_enter(device, &visit)
    out[0] = NULL
    if result == 0:
        result = record_if_busy(<Gpu*>device, stream, out)
        cuda_leave(&visit)
    return result


cdef int reached(Device* device, void* mark) noexcept nogil:
    cdef Visit visit
    cdef int status = cuda_enter(device, &visit)
    if status < 0:
        return status
    status = cu().EventQuery((<Mark*>mark).event)
    cuda_leave(&visit)
    if status == CUDA_ERROR_NOT_READY:
        return 0
    return cuda_check(status, "finish the work on the array's stream") or 1


cdef void cuda_add_marks(MemoryOps* ops) noexcept nogil:
    ops.record_event = mark_stream
    ops.query_event = reached
    ops.release_event = forget

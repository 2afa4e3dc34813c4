"""Asks the driver about a stream that the program has named."""
from libc.errno cimport EINVAL

from pyx.base.errors cimport fail
from pyx.includes.atomic cimport atomic_get_pointer
from pyx.memory.cuda.api cimport CU_STREAM_CAPTURE_STATUS_ACTIVE, cu, cuda_check
from pyx.memory.cuda.context cimport (
    PRIMARY, Gpu, SavedContext, cuda_device_at, cuda_enter, cuda_is_in_use, cuda_leave_with,
    cuda_open, cuda_start,
)


cdef int find_device(void* stream, Device** out) noexcept nogil:
    cdef void* context = NULL
    cdef int ordinal
    cdef int result = cuda_check(cu().StreamGetCtx(stream, &context), "find the stream's device")
    if result < 0:
        return result
    for ordinal in range(cuda_start()):
        device = cuda_device_at(ordinal)
        if atomic_get_pointer(&(<Gpu*>device).contexts[PRIMARY]) == context or (
                cuda_is_in_use(device) and cuda_open(device) == 0
                and (<Gpu*>device).contexts[PRIMARY] == context):
            out[0] = device
            return 0
    return fail(EINVAL, "the stream is not in a device's primary context, which Skiff uses")


cdef int find_graph(void* stream, void** graph) noexcept nogil:
    cdef int capture = 0
    cdef int status = cu().StreamGetCaptureInfo(stream, &capture, NULL, graph, NULL, NULL)
    if status != 0 or capture != CU_STREAM_CAPTURE_STATUS_ACTIVE:
        graph[0] = NULL
    return cuda_check(status, "use the stream")


cdef int stream_describe(void* stream, Device** device, void** graph) noexcept nogil:
    cdef SavedContext saved
    cdef int result = min(cuda_start(), 0)
    if result == 0 and (device[0] == NULL or not is_default_stream(stream)):
        result = find_device(stream, device)
    return (result or cuda_enter(device[0], &saved)
            or cuda_leave_with(&saved, find_graph(stream, graph)))

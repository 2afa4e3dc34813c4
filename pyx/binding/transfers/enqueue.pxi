# Transfers and waits in the order of a CUDA stream.

cdef object stream_for_array(object data, object stream):
    """An array in host or OpenCL memory has nothing to do with the stream."""
    if stream is None or stream is False:
        return None
    return stream if is_on_cuda(view_as_array(data, None)) else None


cdef int enqueue(Endpoint endpoint, const skiff_transfer* transfer, uintptr_t stream,
                 object timeout, object in_use) except -1:
    cdef double seconds = parse_timeout(timeout)
    cdef int code = -EINTR
    drop_released()
    cdef Hold* hold = hold_array(in_use)
    try:
        while code == -EINTR:
            PyErr_CheckSignals()
            with nogil:
                code = skiff_enqueue(endpoint.handle, transfer, <void*>stream, seconds,
                                     release_hold, hold)
        return check(code)
    finally:
        if code < 0:
            drop_hold(hold)


cdef int enqueue_on_array(RemoteWindow window, const skiff_transfer* transfer, object array,
                          object args, object stream, object timeout) except -1:
    cdef uintptr_t handle = stream_to_enqueue_on(stream, current_stream_of(array))
    in_use = new_buffer(array)
    if window.allocation is not None or args is not NO_ARGS:
        in_use = in_use, allocations_of((window, *args))
    return enqueue(window.endpoint, transfer, handle, timeout, in_use)


cdef int enqueue_wait(Window window, object stream, double timeout) except -1:
    require_unmoved(window.buffer(), "the window")
    cdef uintptr_t handle = stream_to_enqueue_on(stream, window.current_stream)
    cdef int code
    with nogil:
        code = skiff_window_enqueue_wait(window.handle, <void*>handle, timeout)
    return check(code)


cdef object result_known_too_late():
    return ValueError(
        "an enqueued read ends after the call has returned, so it needs out=, and cannot filter"
    )

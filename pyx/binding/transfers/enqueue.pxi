# Transfers and waits in the order of a CUDA stream.

cdef inline bint is_on_cuda(object array) noexcept:
    return type(array) is View and (<View>array).place.kind == SKIFF_CUDA


cdef uintptr_t current_stream_of(View view) except? 0:
    """That of the array's library, as it is now."""
    if type(view.holder) is TensorUse:
        device = (<TensorUse>view.holder).tensor.get_device()
        return stream_handle(current_torch_stream(loaded_modules["torch"], device), SKIFF_CUDA)
    if is_from(view.holder, "cupy", "ndarray"):
        return loaded_modules["cupy"].cuda.get_current_stream(view.holder.data.device_id).ptr
    return 0 if view.place.stream == SKIFF_NO_STREAM else <uintptr_t>view.place.stream


cdef uintptr_t stream_to_enqueue_on(object stream, object array) except? 0:
    if stream is False:
        raise ValueError("an enqueued call needs a stream; pass a CUDA stream, or None")
    if stream is not None:
        return stream_handle(stream, SKIFF_CUDA)
    if not is_on_cuda(array):
        raise ValueError(
            "no array here is on a CUDA device, so there is no current stream; pass stream="
        )
    return current_stream_of(<View>array)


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
    cdef uintptr_t handle = stream_to_enqueue_on(stream, array)
    in_use = new_buffer(array)
    if window.allocation is not None or args is not NO_ARGS:
        in_use = in_use, allocations_of((window, *args))
    return enqueue(window.endpoint, transfer, handle, timeout, in_use)


cdef int enqueue_wait(Window window, object stream, double timeout) except -1:
    cdef Buffer buffer = window.buffer()
    require_unmoved(buffer, "the window")
    if buffer is None:
        raise _errors.ClosedError(EBADF, "the window is closed")
    cdef uintptr_t handle = stream_to_enqueue_on(stream, buffer.parts)
    cdef int code
    with nogil:
        code = skiff_window_enqueue_wait(window.handle, <void*>handle, timeout)
    return check(code)


cdef object result_known_too_late():
    return ValueError(
        "an enqueued read ends after the call has returned, so it needs out=, and cannot filter"
    )

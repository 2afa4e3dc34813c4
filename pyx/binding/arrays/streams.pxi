# Which CUDA stream an enqueued call takes.

cdef enum StreamKind:
    NOT_ON_CUDA
    FIXED_STREAM
    TORCH_STREAM
    CUPY_STREAM

# How to find an array's current stream, even once the array is gone.
cdef struct CurrentStream:
    StreamKind kind
    uintptr_t number  # the device's, or a fixed stream's handle


cdef inline bint is_on_cuda(object array) noexcept:
    return type(array) is View and (<View>array).place.kind == SKIFF_CUDA


cdef CurrentStream current_stream_of(object array) except *:
    owner = memory_owner(array)  # an empty array passes for one on the host
    if type(owner) is not View:
        return CurrentStream(NOT_ON_CUDA, 0)
    cdef View view = owner
    if type(view.holder) is TensorUse and (<TensorUse>view.holder).tensor.is_cuda:
        return CurrentStream(TORCH_STREAM, (<TensorUse>view.holder).tensor.get_device())
    if is_from(view.holder, "cupy", "ndarray"):
        return CurrentStream(CUPY_STREAM, max(view.holder.data.device_id, 0))
    if not is_on_cuda(view):
        return CurrentStream(NOT_ON_CUDA, 0)
    cdef void* stream = NULL if view.place.stream == SKIFF_NO_STREAM else view.place.stream
    return CurrentStream(FIXED_STREAM, <uintptr_t>stream)


cdef uintptr_t stream_to_enqueue_on(object stream, CurrentStream current) except? 0:
    if stream is False:
        raise ValueError("an enqueued call needs a stream; pass a CUDA stream, or None")
    if stream is not None:
        return stream_handle(stream, SKIFF_CUDA)
    if current.kind == NOT_ON_CUDA:
        raise ValueError(
            "no local array is on a CUDA device, so there is no current stream; pass stream="
        )
    if current.kind == TORCH_STREAM:
        stream = current_torch_stream(loaded_modules["torch"], current.number)
    elif current.kind == CUPY_STREAM:
        stream = loaded_modules["cupy"].cuda.get_current_stream(current.number)
    return current.number if stream is None else stream_handle(stream, SKIFF_CUDA)

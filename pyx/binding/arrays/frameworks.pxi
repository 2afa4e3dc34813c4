# Arrays of PyTorch, CuPy and pyopencl, whose own attributes are faster and say more than DLPack.

cdef dict torch_dtypes = {}
cdef object tensor_type = None  # torch.Tensor, once one has come
cdef object increment_version = None  # PyTorch's, likewise


cdef bint is_tensor(object value) except -1:
    global tensor_type, increment_version
    if not is_from(value, "torch", "Tensor"):
        return False
    torch = loaded_modules["torch"]
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise unusable_tensor(value)
    if tensor_type is None:
        check_storage_layout(torch)
        increment_version = torch.autograd.graph.increment_version
        tensor_type = torch.Tensor
    return True


cdef object unusable_tensor(object tensor):
    if (tensor.layout is not loaded_modules["torch"].strided or tensor.is_quantized
            or tensor.is_nested):
        return TypeError("the tensor is sparse, quantized or nested; pass a dense tensor")
    if hasattr(tensor, "to_local"):
        remedy = "tensor.to_local() for this rank's part, or tensor.full_tensor()"
    else:
        remedy = "the plain tensor that it stands for, outside any tracing or torch.func transform"
    return TypeError(f"this {type(tensor).__name__} has no memory of its own; pass {remedy}")


cdef object view_of_tensor(object tensor, object stream):
    """PyTorch's DLPack export is slow, and refuses a tensor that is not on the current device."""
    cdef cnp.dtype dtype = torch_dtypes.get(tensor.dtype)
    if dtype is None:
        if tensor.is_quantized:
            raise unusable_tensor(tensor)
        dtype = torch_dtypes[tensor.dtype] = _dtypes.from_torch(tensor.dtype)
    refuse_lazy_tensor(tensor, dtype)
    try:
        use = use_tensor(tensor)
        address, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
    except RuntimeError as error:  # asking each tensor beforehand would take longer
        raise unusable_tensor(tensor) from error
    cdef bint is_cuda = use.pin.impl.device_type != TORCH_CPU
    if is_cuda and not tensor.is_cuda:
        raise unusable_tensor(tensor) if tensor.is_meta else unsupported_device(tensor)
    cdef View view = new_view(
        use, SKIFF_CUDA if is_cuda else SKIFF_HOST, address, dtype, shape, strides, dtype.itemsize
    )
    require_in_storage(view, use.pin.impl)
    if is_cuda:
        if stream is None:
            stream = current_torch_stream(loaded_modules["torch"], tensor.get_device())
        view.order_after(stream)
    return view_or_ndarray(view)


cdef int refuse_lazy_tensor(object tensor, cnp.dtype dtype) except -1:
    """Refuses a tensor whose values are more than its bytes."""
    if tensor.requires_grad:
        raise TypeError("the tensor requires grad, which cannot travel; pass tensor.detach()")
    cdef bint may_be_complex = dtype.type_num > cnp.NPY_LONGDOUBLE
    bit = "conj" if may_be_complex and tensor.is_conj() else "neg" if tensor.is_neg() else None
    if bit is not None:
        raise TypeError(
            f"the tensor has its {bit} bit set, so its memory holds other values; "
            f"pass tensor.resolve_{bit}()"
        )


cdef int require_in_storage(View view, const StorageImpl* storage) except -1:
    """Without memory, data_ptr() is only the tensor's offset. Its strides are never negative."""
    cdef int64_t end = view.data - storage.data + view.dtype.itemsize
    cdef int axis
    for axis in range(view.ndim):
        end += (view.shape[axis] - 1) * view.strides[axis]
    if view.size() > 0 and (storage.data == NULL or view.data < storage.data
                            or end > storage.length):
        raise TypeError(
            "the tensor has no memory behind its elements, as when its storage has been resized or "
            "it is being traced; pass a plain tensor that holds the values"
        )


cdef object current_torch_stream(object torch, object device):
    # The public call takes several microseconds. PyTorch never destroys its streams.
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return torch.cuda.current_stream(device) if quick is None else quick(device)


cdef object view_of_cupy(object array, object stream):
    cdef View view = new_view(
        array, SKIFF_CUDA, array.data.ptr, array.dtype, array.shape, array.strides, 1
    )
    if stream is None:
        stream = loaded_modules["cupy"].cuda.get_current_stream(array.data.device_id)
    view.order_after(stream)
    return view_or_ndarray(view)


cdef object view_of_cuda_interface(object array, object stream):
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("the array has a mask, which cannot travel; pass its data")
    address, is_read_only = interface["data"]
    cdef View view = new_view(
        array, SKIFF_CUDA, address or 0, _dtypes.from_interface(interface), interface["shape"],
        interface.get("strides"), 1,
    )
    view.is_writable = not is_read_only
    view.order_after(interface.get("stream") if stream is None else stream)
    return view_or_ndarray(view)


cdef object view_of_pyopencl(object array, object stream):
    opencl = loaded_modules["pyopencl"]
    buffer = array.base_data
    cdef View view = new_view(
        (array, buffer), SKIFF_OPENCL, array.offset, array.dtype, array.shape, array.strides, 1
    )
    if isinstance(buffer, opencl.MemoryObjectHolder):
        view.place.buffer = <void*><uintptr_t>buffer.int_ptr
        view.is_writable = not buffer.flags & opencl.mem_flags.READ_ONLY
    elif buffer is not None:
        raise TypeError(
            "this pyopencl array is in shared virtual memory; make it with a buffer allocator"
        )
    if stream is None:
        stream = array.queue
        # The array's events are its producers, on whichever queue they ran.
        if stream is None:
            array.finish()
        elif array.events:
            opencl.enqueue_marker(stream, wait_for=array.events)
    view.order_after(stream)
    return view_or_ndarray(view)

# DLPack tensors as ndarrays. numpy.from_dlpack would refuse the dtypes that NumPy lacks.

cdef enum:
    DLPACK_CPU = 1
    DLPACK_CUDA_PINNED = 3
    DLPACK_ROCM_PINNED = 11
    DLPACK_READ_ONLY = 1
    DLPACK_IS_COPY = 2

cdef struct DLDataType:
    uint8_t code
    uint8_t bits
    uint16_t lanes

cdef struct DLTensor:
    char* data
    int device_type
    int device_id
    int ndim
    DLDataType dtype
    int64_t* shape
    int64_t* strides  # in elements; NULL means C order
    uint64_t byte_offset

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void* context
    void* deleter
    uint64_t flags
    DLTensor tensor


cdef object device_error(object data):
    return TypeError(
        f"this {type(data).__name__} is in device memory, and Skiff needs host memory; "
        "copy it to the CPU first"
    )


cdef int refuse_lazy_tensor(object data) except -1:
    """Refuses a PyTorch tensor whose bytes are not the whole of its meaning."""
    if getattr(data, "requires_grad", False):
        raise TypeError("the tensor requires grad, which cannot travel; pass tensor.detach()")
    for bit in ("conj", "neg"):
        is_set = getattr(data, f"is_{bit}", None)
        if is_set is not None and is_set():
            raise TypeError(
                f"the tensor has its {bit} bit set, so its memory holds other values; "
                f"pass tensor.resolve_{bit}()"
            )
    return 0


cdef object export_capsule(object data):
    try:
        try:
            return data.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            return data.__dlpack__()
    except BufferError as error:
        raise TypeError(
            f"this {type(data).__name__} cannot share its memory ({error}); pass a dense CPU array"
        ) from error


cdef cnp.ndarray array_from_dlpack(object data):
    if data.__dlpack_device__()[0] not in (DLPACK_CPU, DLPACK_CUDA_PINNED, DLPACK_ROCM_PINNED):
        raise device_error(data)
    refuse_lazy_tensor(data)
    # The capsule keeps its name, so its own destructor frees the tensor when the array goes.
    capsule = export_capsule(data)
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        return array_from_tensor(capsule, <DLTensor*>PyCapsule_GetPointer(capsule, "dltensor"), 0)
    cdef DLManagedTensorVersioned* managed = (
        <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    )
    if managed.major != 1:
        raise TypeError(f"DLPack {managed.major} is not supported; pass a NumPy array")
    return array_from_tensor(capsule, &managed.tensor, managed.flags)


cdef cnp.ndarray array_from_tensor(object capsule, const DLTensor* tensor, uint64_t flags):
    cdef cnp.dtype dtype = _dtypes.from_dlpack(
        tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes
    )
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef cnp.npy_intp strides[MAX_AXES]
    cdef int axis
    check_axis_count(tensor.ndim)
    for axis in range(tensor.ndim):
        shape[axis] = tensor.shape[axis]
        if tensor.strides != NULL:
            strides[axis] = tensor.strides[axis] * dtype.itemsize
    if tensor.data == NULL:
        if cnp.PyArray_MultiplyList(shape, tensor.ndim) != 0:
            raise TypeError("the tensor has no memory behind it; pass a dense CPU array")
        return new_array(dtype, tensor.ndim, shape)
    return array_over(
        capsule, tensor.data + tensor.byte_offset, dtype, tensor.ndim, shape,
        strides if tensor.strides != NULL else NULL,
        not flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY),
    )

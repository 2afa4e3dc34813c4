# DLPack tensors, in and out. numpy.from_dlpack would refuse the dtypes that NumPy lacks.

cdef enum:
    DLPACK_CPU = 1
    DLPACK_CUDA = 2
    DLPACK_CUDA_PINNED = 3
    DLPACK_OPENCL = 4
    DLPACK_ROCM_PINNED = 11
    DLPACK_CUDA_MANAGED = 13
    DLPACK_NO_STREAM = -1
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

cdef struct DLManagedTensor:
    DLTensor tensor
    void* context
    void (*deleter)(DLManagedTensor* managed) noexcept nogil

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void* context
    void (*deleter)(DLManagedTensorVersioned* managed) noexcept nogil
    uint64_t flags
    DLTensor tensor

# A consumer gets one of the first two members.
cdef struct Export:
    DLManagedTensor plain
    DLManagedTensorVersioned versioned
    Hold* hold
    int64_t shape[MAX_AXES]
    int64_t strides[MAX_AXES]


cdef object unsupported_device(object data):
    return TypeError(
        f"this {type(data).__name__} is on a kind of device that Skiff cannot reach; "
        "copy it to the CPU or to a CUDA device"
    )


cdef object view_of_dlpack(object data, object stream):
    try:
        return import_tensor(data, stream)
    except BufferError as error:
        raise TypeError(
            f"this {type(data).__name__} cannot share its memory ({error}); "
            "pass a dense array on one device"
        ) from error


cdef object import_tensor(object data, object stream):
    cdef int device = data.__dlpack_device__()[0]
    cdef bint is_cuda = device in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)
    cdef bint is_jax = is_from(data, "jax", "Array")
    if not is_cuda and device not in (DLPACK_CPU, DLPACK_CUDA_PINNED, DLPACK_ROCM_PINNED):
        raise unsupported_device(data)
    if device == DLPACK_CPU and PyObject_CheckBuffer(data) and not is_jax:
        return np.asarray(memoryview(data))
    options = {}
    if is_cuda and stream is not False:
        handle = 0 if stream is None else stream_handle(stream, SKIFF_CUDA)
        options["stream"] = handle if handle > CUDA_PER_THREAD_STREAM else CUDA_LEGACY_STREAM
    elif is_cuda and not is_jax:  # which would take this number for a stream
        options["stream"] = DLPACK_NO_STREAM
    try:
        capsule = data.__dlpack__(max_version=(1, 0), copy=False, **options)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = data.__dlpack__(**options)
    cdef View view = view_of_capsule(capsule, SKIFF_CUDA if is_cuda else SKIFF_HOST)
    if is_jax:  # immutable, though its capsule does not say so
        view.is_writable = False
    if is_cuda:
        view.order_after(stream)
    return view_or_ndarray(view)


cdef View view_of_capsule(object capsule, uint32_t kind):
    """The capsule keeps its name, so its own destructor frees the tensor when the view goes."""
    cdef DLManagedTensorVersioned* managed = NULL
    cdef const DLTensor* tensor
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if managed.major != 1:
            raise TypeError(f"DLPack {managed.major} is not supported; pass a NumPy array")
        tensor = &managed.tensor
    else:
        tensor = <DLTensor*>PyCapsule_GetPointer(capsule, "dltensor")
    cdef cnp.dtype dtype = _dtypes.from_dlpack(
        tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes
    )
    shape = [tensor.shape[axis] for axis in range(tensor.ndim)]
    strides = None
    if tensor.strides != NULL:
        strides = [tensor.strides[axis] for axis in range(tensor.ndim)]
    cdef uintptr_t address = <uintptr_t>tensor.data + tensor.byte_offset
    cdef View view = new_view(capsule, kind, address, dtype, shape, strides, dtype.itemsize)
    view.is_writable = managed == NULL or not managed.flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY)
    return view


cdef object export_cuda_tensor(View view, int ordinal, bint is_versioned):
    cdef DLTensor tensor = DLTensor(
        view.data, DLPACK_CUDA, ordinal, view.ndim,
        DLDataType(_dtypes.dlpack_code(view.dtype), 8 * view.dtype.itemsize, 1), NULL, NULL, 0,
    )
    cdef Hold* hold = hold_array(view)
    cdef Export* export = <Export*>calloc(1, sizeof(Export))
    cdef int axis
    if export == NULL:
        drop_hold(hold)
        raise MemoryError()
    for axis in range(view.ndim):
        export.shape[axis] = view.shape[axis]
        export.strides[axis] = view.strides[axis] // view.dtype.itemsize
    tensor.shape, tensor.strides = &export.shape[0], &export.strides[0]
    export.hold = hold
    export.plain.tensor = export.versioned.tensor = tensor
    export.plain.context = export.versioned.context = export
    export.plain.deleter = delete_plain
    export.versioned.deleter = delete_versioned
    export.versioned.major = 1
    if is_versioned:
        return PyCapsule_New(&export.versioned, "dltensor_versioned", delete_unconsumed)
    return PyCapsule_New(&export.plain, "dltensor", delete_unconsumed)


cdef void delete_plain(DLManagedTensor* managed) noexcept nogil:
    """A consumer may call this on any thread, and after the interpreter has gone."""
    cdef Export* export = <Export*>managed.context
    release_hold(export.hold)
    free(export)


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    delete_plain(&(<Export*>managed.context).plain)


cdef extern from "Python.h":
    # For a destructor, which must not touch the dying capsule's reference count.
    bint capsule_is_named "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)
    object PyCapsule_New(void* pointer, const char* name, void (*destructor)(PyObject*) noexcept)


cdef void delete_unconsumed(PyObject* capsule) noexcept:
    if capsule_is_named(capsule, "dltensor"):
        delete_plain(<DLManagedTensor*>capsule_pointer(capsule, "dltensor"))
    elif capsule_is_named(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>capsule_pointer(capsule, "dltensor_versioned"))

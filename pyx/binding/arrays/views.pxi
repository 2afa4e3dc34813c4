# Arrays in device memory, and their streams. No ndarray is ever laid over a device's address, so
# nothing on the host can read one by mistake.

cdef enum:
    CUDA_LEGACY_STREAM = 1
    CUDA_PER_THREAD_STREAM = 2


@cython.final
@cython.internal
cdef class View:
    """Where an array's elements are, and the object that holds that memory."""
    cdef object holder
    cdef object stream
    cdef skiff_place place
    cdef char* data
    cdef cnp.dtype dtype
    cdef bint is_writable
    cdef int ndim
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef cnp.npy_intp strides[MAX_AXES]

    cdef inline cnp.npy_intp size(self) noexcept:
        return cnp.PyArray_MultiplyList(self.shape, self.ndim)

    cdef bint is_contiguous(self) noexcept:
        cdef cnp.npy_intp stride = self.dtype.itemsize
        cdef int axis
        for axis in reversed(range(self.ndim)):
            if self.shape[axis] != 1 and self.strides[axis] != stride:
                return self.size() == 0
            stride *= self.shape[axis]
        return True

    cdef int order_after(self, object stream) except -1:
        """Orders Skiff's use of the memory after `stream`. None is the kind's default."""
        cdef uintptr_t handle = 0
        if stream is False:
            self.place.stream = SKIFF_NO_STREAM
            return 0
        if stream is not None:
            handle = stream_handle(stream, self.place.kind)
        # Our threads cannot name the caller's per-thread stream, but the legacy one waits for it.
        self.place.stream = <void*>handle if handle > CUDA_PER_THREAD_STREAM else NULL
        self.stream = stream


cdef View new_view(object holder, uint32_t kind, uintptr_t address, cnp.dtype dtype, object shape,
                   object strides, cnp.npy_intp stride_unit):
    """A writable view. `strides` is None for C order."""
    cdef View view = View.__new__(View)
    cdef cnp.npy_intp stride = dtype.itemsize
    cdef int axis
    check_axis_count(len(shape))
    view.holder, view.dtype, view.ndim = holder, dtype, len(shape)
    view.place.size, view.place.kind = sizeof(skiff_place), kind
    view.data = <char*>address
    view.is_writable = True
    for axis in reversed(range(view.ndim)):
        view.shape[axis] = shape[axis]
        if view.shape[axis] < 0:
            raise ValueError(f"an array cannot have shape {tuple(shape)}")
        view.strides[axis] = stride if strides is None else stride_unit * <int64_t>strides[axis]
        stride *= view.shape[axis]
    return view


cdef object view_or_ndarray(View view):
    """The view if it is on a device, and otherwise an ndarray."""
    if view.data == NULL and view.place.buffer == NULL:
        if view.size() != 0:
            raise TypeError("the array has no memory behind it; pass a dense array")
        view.place.kind, view.data = SKIFF_HOST, <char*>view.shape
    if view.place.kind != SKIFF_HOST:
        return view
    return array_over(
        view, view.data, view.dtype, view.ndim, view.shape, view.strides, view.is_writable
    )


cdef uintptr_t stream_handle(object stream, uint32_t kind) except? 0:
    if PyIndex_Check(stream) and stream is not True:
        handle = stream.__index__()
    elif kind == SKIFF_OPENCL:
        handle = stream.int_ptr if is_from(stream, "pyopencl", "CommandQueue") else None
    elif hasattr(stream, "cuda_stream"):  # PyTorch
        handle = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif is_from(stream, "cupy.cuda.stream", "_BaseStream"):
        handle = stream.ptr
    else:
        handle = None
    if handle is None:
        wanted = "a pyopencl queue" if kind == SKIFF_OPENCL else "a CUDA stream"
        raise TypeError(
            f"for this array, stream must be {wanted}, its integer handle, or False; not {stream!r}"
        )
    if handle < 0:
        raise ValueError(f"{handle} is no stream's handle; for no ordering pass stream=False")
    return handle


cdef bint is_from(object value, str module, str name) except -1:
    """isinstance for a library that Skiff does not import. False if it is not loaded."""
    library = loaded_modules.get(module)
    kind = None if library is None else getattr(library, name, None)
    return kind is not None and isinstance(value, kind)


cdef cnp.npy_intp extent_of(Axes axes, cnp.npy_intp itemsize, cnp.npy_intp* low) noexcept:
    """The bytes that a non-empty array spans. They start `low` bytes from its first element."""
    cdef cnp.npy_intp span, high = itemsize
    cdef int axis
    low[0] = 0
    for axis in range(axes.ndim):
        span = (axes.shape[axis] - 1) * axes.strides[axis]
        low[0] += min(span, 0)
        high += max(span, 0)
    return high - low[0]


cdef cnp.ndarray copy_to_host(View view):
    """Waits for the view's stream. The gaps between strided elements come along."""
    cdef cnp.npy_intp low, length
    cdef int code
    if view.size() == 0:
        return new_array(view.dtype, view.ndim, view.shape)
    cdef Axes axes = Axes(view.ndim, &view.shape[0], &view.strides[0])
    length = extent_of(axes, view.dtype.itemsize, &low)
    cdef cnp.ndarray extent = new_array(np.dtype("uint8"), 1, &length)
    cdef char* start = <char*>cnp.PyArray_DATA(extent)
    with nogil:
        code = skiff_device_copy(NULL, start, &view.place, view.data + low, length)
    check(code)
    array = array_over(extent, start - low, view.dtype, view.ndim, view.shape, view.strides, True)
    return array if view.is_contiguous() else array.copy()

# Every local array enters here. Without a copy it becomes an ndarray, or a View if it is on a
# device.

cdef extern from "numpy/arrayobject.h":
    enum:
        MAX_AXES "NPY_MAXDIMS"
    PyTypeObject PyArray_Type
    bint PyDataType_REFCHK(cnp.dtype dtype)
    bint is_numpy_scalar "PyArray_CheckScalar"(object value)
    object PyArray_FromScalar(object scalar, void* dtype)
    object PyArray_NewFromDescr(  # steals the reference to `dtype`
        PyTypeObject* kind, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape,
        const cnp.npy_intp* strides, void* data, int flags, void* parent,
    )

cdef struct Axes:
    int ndim
    const cnp.npy_intp* shape
    const cnp.npy_intp* strides

# What a transfer needs to know of an ndarray or a View. It points into that object.
cdef struct LocalArray:
    char* data
    const skiff_place* place  # NULL on the host
    PyObject* dtype
    Axes axes
    bint is_contiguous
    bint is_writable

cdef dict loaded_modules = sys.modules


cdef inline cnp.dtype dtype_of(cnp.ndarray array):
    return <cnp.dtype>cnp.PyArray_DESCR(array)


cdef inline int check_axis_count(Py_ssize_t ndim) except -1:
    if ndim > MAX_AXES:
        raise IndexError(f"an array has at most {<int>MAX_AXES} dimensions, not {ndim}")


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp* shape):
    Py_INCREF(dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, NULL, NULL, 0, NULL)


cdef cnp.ndarray array_over(object holder, void* data, cnp.dtype dtype, int ndim,
                            const cnp.npy_intp* shape, const cnp.npy_intp* strides, bint writable):
    """An array over memory that lasts as long as `keeper`."""
    cdef int flags = cnp.NPY_ARRAY_WRITEABLE if writable else 0
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, data, flags, NULL)
    cnp.set_array_base(array, holder)
    return array


cdef inline int refuse_mask(object array) except -1:
    if not cnp.PyArray_CheckExact(array) and hasattr(type(array), "mask"):
        raise TypeError(
            "the array has a mask, which cannot travel; pass array.filled(value), "
            "or array.data and array.mask apart"
        )


cdef int refuse_nested_masks(object value, int depth=0) except -1:
    """NumPy drops the masks of the arrays in a list."""
    if cnp.PyArray_Check(value):
        refuse_mask(value)
    elif isinstance(value, (list, tuple)) and depth < MAX_AXES:
        for item in value:
            refuse_nested_masks(item, depth + 1)


cdef object view_as_array(object data, object stream):
    """An ndarray or a View over the memory of `data`, or None if it offers none."""
    if cnp.PyArray_Check(data):
        refuse_mask(data)
        return data
    if type(data) is tensor_type:
        return view_of_tensor(data, stream)
    if is_numpy_scalar(data):
        # Not through the buffer protocol, where a datetime or a string passes for bytes.
        array = PyArray_FromScalar(data, NULL)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        return array
    if type(data) is DeviceArray:
        return (<DeviceArray>data).view_after(stream)
    if hasattr(data, "__dlpack__"):  # first, since device arrays may offer buffers that fail
        if is_tensor(data):
            return view_of_tensor(data, stream)
        if is_from(data, "cupy", "ndarray"):
            return view_of_cupy(data, stream)
        return view_of_dlpack(data, stream)
    if PyObject_CheckBuffer(data):
        return np.asarray(memoryview(data))
    if hasattr(data, "__cuda_array_interface__"):
        return view_of_cuda_interface(data, stream)
    if is_from(data, "pyopencl.array", "Array"):
        return view_of_pyopencl(data, stream)
    return None


cdef inline object local_array(object data, object stream, LocalArray* local):
    """Fills `local`. Keep the result for as long as the memory is used."""
    array = data if cnp.PyArray_CheckExact(data) else view_as_array(data, stream)
    if array is None:
        remedy = "text.encode()" if isinstance(data, str) else "numpy.asarray(data, dtype)"
        raise TypeError(
            f"expected an array (the buffer protocol or DLPack), not {type(data).__name__}; "
            f"convert it with {remedy}"
        )
    describe_array(array, local)
    if stream is not None and stream is not False and local.place == NULL and array.size > 0:
        raise ValueError(
            "stream applies to arrays on a device, and this one is in host memory; "
            "synchronise the stream yourself, and leave the argument out"
        )
    return array


cdef inline int describe_array(object array, LocalArray* local) except -1:
    if type(array) is View:
        describe_view(<View>array, local)
    else:
        describe_ndarray(<cnp.ndarray>array, local)
    if PyDataType_REFCHK(<cnp.dtype>local.dtype):
        raise TypeError(
            f"dtype {<object>local.dtype} holds pointers, which no peer can use; "
            "convert the array to a dtype of fixed size"
        )


cdef inline void describe_ndarray(cnp.ndarray array, LocalArray* local) noexcept:
    local.data = <char*>cnp.PyArray_DATA(array)
    local.place = NULL
    local.dtype = <PyObject*>cnp.PyArray_DESCR(array)
    local.axes = Axes(cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array), cnp.PyArray_STRIDES(array))
    local.is_contiguous = cnp.PyArray_IS_C_CONTIGUOUS(array)
    local.is_writable = cnp.PyArray_ISWRITEABLE(array)


cdef void describe_view(View view, LocalArray* local) noexcept:
    local.data = view.data
    local.place = &view.place
    local.dtype = <PyObject*>view.dtype
    local.axes = Axes(view.ndim, &view.shape[0], &view.strides[0])
    local.is_contiguous = view.is_contiguous()
    local.is_writable = view.is_writable


cdef inline int64_t itemsize_of(const LocalArray* local) noexcept:
    return (<cnp.dtype>local.dtype).itemsize


cdef inline int64_t bytes_of(const LocalArray* local) noexcept:
    cdef cnp.npy_intp* shape = <cnp.npy_intp*>local.axes.shape
    return cnp.PyArray_MultiplyList(shape, local.axes.ndim) * itemsize_of(local)


cdef inline int require_contiguous(const LocalArray* local, str what) except -1:
    if not local.is_contiguous:
        raise ValueError(
            f"{what} must be C-contiguous; make a copy that is with numpy.ascontiguousarray(array) "
            "or tensor.contiguous()"
        )

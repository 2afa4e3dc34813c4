# The one way in for local arrays: whatever comes is seen as an ndarray, without a copy.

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


cdef inline cnp.dtype dtype_of(cnp.ndarray array):
    return <cnp.dtype>cnp.PyArray_DESCR(array)


cdef inline int check_axis_count(Py_ssize_t ndim) except -1:
    if ndim > MAX_AXES:
        raise IndexError(f"an array has at most {<int>MAX_AXES} dimensions, not {ndim}")
    return 0


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp* shape):
    Py_INCREF(dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, NULL, NULL, 0, NULL)


cdef cnp.ndarray array_over(object keeper, void* data, cnp.dtype dtype, int ndim,
                            const cnp.npy_intp* shape, const cnp.npy_intp* strides, bint writable):
    """An array over memory that lasts as long as `keeper`."""
    cdef int flags = cnp.NPY_ARRAY_WRITEABLE if writable else 0
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, data, flags, NULL)
    cnp.set_array_base(array, keeper)
    return array


cdef object view_as_array(object data):
    """An ndarray over the memory of `data`, or None if it offers none."""
    if cnp.PyArray_Check(data):
        return data
    if is_numpy_scalar(data):
        # Not through the buffer protocol, where a datetime or a string passes for bytes.
        array = PyArray_FromScalar(data, NULL)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        return array
    if PyObject_CheckBuffer(data):
        return np.asarray(memoryview(data))
    if hasattr(data, "__dlpack__"):
        return array_from_dlpack(data)
    if hasattr(data, "__cuda_array_interface__"):
        raise device_error(data)
    return None


cdef inline cnp.ndarray local_array(object data):
    array = data if cnp.PyArray_CheckExact(data) else view_as_array(data)
    if array is None:
        remedy = "text.encode()" if isinstance(data, str) else "numpy.asarray(data, dtype)"
        raise TypeError(
            f"expected an array (the buffer protocol or DLPack), not {type(data).__name__}; "
            f"convert it with {remedy}"
        )
    if PyDataType_REFCHK(dtype_of(<cnp.ndarray>array)):
        raise TypeError(
            f"dtype {array.dtype} holds pointers, which no peer can use; "
            "convert the array to a dtype of fixed size"
        )
    return <cnp.ndarray>array


cdef inline int require_contiguous(cnp.ndarray array, str what) except -1:
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        raise ValueError(
            f"{what} must be C-contiguous; make a copy that is with numpy.ascontiguousarray(array) "
            "or tensor.contiguous()"
        )
    return 0

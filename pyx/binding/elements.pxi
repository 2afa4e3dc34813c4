# The element types and operations that the engine computes with.

cdef dict OPERATIONS = {"sum": SKIFF_SUM, "prod": SKIFF_PROD, "min": SKIFF_MIN, "max": SKIFF_MAX}
cdef dict ELEMENT_TYPES = {
    "int8": SKIFF_INT8, "int16": SKIFF_INT16, "int32": SKIFF_INT32, "int64": SKIFF_INT64,
    "uint8": SKIFF_UINT8, "uint16": SKIFF_UINT16, "uint32": SKIFF_UINT32, "uint64": SKIFF_UINT64,
    "float32": SKIFF_FLOAT32, "float64": SKIFF_FLOAT64,
}


cdef int parse_operation(object op) except -1:
    code = OPERATIONS.get(op) if isinstance(op, str) else None
    if code is None:
        raise ValueError(f"unknown op {op!r}; use 'sum', 'prod', 'min' or 'max'")
    return code


cdef inline bint is_float(int element_type) noexcept:
    return element_type == SKIFF_FLOAT32 or element_type == SKIFF_FLOAT64


cdef int parse_element(object value, cnp.dtype dtype, int element_type, str what,
                       skiff_scalar* element) except -1:
    """Stores `value` as one element, if that keeps its meaning."""
    if cnp.PyArray_IsZeroDim(value):
        value = value[()]
    cdef bint is_integer = isinstance(value, int) or isinstance(value, np.integer)
    cdef bint fits
    if not is_integer and not is_float(element_type):
        raise TypeError(f"{what} must be an integer for a window of {dtype}, not {value!r}")
    if not is_integer and not isinstance(value, float) and not isinstance(value, np.floating):
        raise TypeError(f"{what} must be a Python or NumPy real number, not {value!r}")
    try:
        if is_float(element_type):
            fits = store_float(value, element_type, element)
        elif cnp.PyTypeNum_ISSIGNED(dtype.type_num):
            fits = store_signed(value, element_type, element)
        else:
            fits = store_unsigned(value, element_type, element)
    except OverflowError:
        fits = False
    if not fits:
        raise _errors.NumberRangeError(f"{what}, {value}, does not fit the window's {dtype}")
    return 0


cdef bint store_float(double value, int element_type, skiff_scalar* element) noexcept:
    if element_type == SKIFF_FLOAT64:
        element.f64 = value
        return True
    element.f32 = <float>value
    return isinf(value) or not isinf(element.f32)


cdef bint store_signed(int64_t value, int element_type, skiff_scalar* element) noexcept:
    if element_type == SKIFF_INT8:
        element.i8 = value
        return element.i8 == value
    if element_type == SKIFF_INT16:
        element.i16 = value
        return element.i16 == value
    if element_type == SKIFF_INT32:
        element.i32 = value
        return element.i32 == value
    element.i64 = value
    return True


cdef bint store_unsigned(uint64_t value, int element_type, skiff_scalar* element) noexcept:
    if element_type == SKIFF_UINT8:
        element.u8 = value
        return element.u8 == value
    if element_type == SKIFF_UINT16:
        element.u16 = value
        return element.u16 == value
    if element_type == SKIFF_UINT32:
        element.u32 = value
        return element.u32 == value
    element.u64 = value
    return True


cdef cnp.dtype accumulator_dtype(cnp.dtype dtype):
    """The 8-byte type in which the engine returns a reduction."""
    return np.dtype(f"{chr(dtype.kind)}8")


cdef object reduction_result(cnp.ndarray accumulator, cnp.dtype dtype, object op):
    """The scalar that NumPy would give: only sums and products of integers widen."""
    if op in ("sum", "prod") and not cnp.PyTypeNum_ISFLOAT(dtype.type_num):
        return accumulator[()]
    return accumulator.astype(dtype)[()]

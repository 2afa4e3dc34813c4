# The element types and operations that the engine computes with.

cdef dict OPERATIONS = {"sum": SKIFF_SUM, "prod": SKIFF_PROD, "min": SKIFF_MIN, "max": SKIFF_MAX}
cdef dict ELEMENT_TYPES = {
    "int8": SKIFF_INT8, "int16": SKIFF_INT16, "int32": SKIFF_INT32, "int64": SKIFF_INT64,
    "uint8": SKIFF_UINT8, "uint16": SKIFF_UINT16, "uint32": SKIFF_UINT32, "uint64": SKIFF_UINT64,
    "float32": SKIFF_FLOAT32, "float64": SKIFF_FLOAT64,
    "float16": SKIFF_FLOAT16, "bfloat16": SKIFF_BFLOAT16,
}
cdef dict ELEMENT_DTYPES = {code: _dtypes.named(name) for name, code in ELEMENT_TYPES.items()}
cdef dict known_element_types = {}
cdef dict FLOAT8_TYPES = {"float8_e4m3fn": SKIFF_FLOAT8_E4M3FN, "float8_e5m2": SKIFF_FLOAT8_E5M2}

cdef extern from "Python.h":
    int PyFloat_Pack2(double value, char* bits, bint little_endian) except -1
    const bint PY_LITTLE_ENDIAN


cdef int element_type_of(cnp.dtype dtype) except -1:
    """SKIFF_BYTES if the engine cannot compute with it."""
    code = known_element_types.get(dtype)
    if code is None:
        code = ELEMENT_TYPES.get(_dtypes.label(dtype), SKIFF_BYTES)
        if code == SKIFF_BYTES or dtype.itemsize != ELEMENT_DTYPES[code].itemsize:
            return SKIFF_BYTES
        known_element_types[dtype] = code
    return code


cdef int convertible_type_of(cnp.dtype dtype) except -1:
    """SKIFF_BYTES unless a transfer can convert it to and from the other such types."""
    cdef int code = element_type_of(dtype)
    if code == SKIFF_BYTES and dtype.itemsize == 1:
        return FLOAT8_TYPES.get(_dtypes.label(dtype), SKIFF_BYTES)
    return code if code == SKIFF_FLOAT32 or is_half(code) else SKIFF_BYTES


cdef int parse_operation(object op) except -1:
    code = OPERATIONS.get(op) if isinstance(op, str) else None
    if code is None:
        raise ValueError(f"unknown op {op!r}; use 'sum', 'prod', 'min' or 'max'")
    return code


cdef inline bint is_half(int element_type) noexcept:
    return element_type == SKIFF_FLOAT16 or element_type == SKIFF_BFLOAT16


cdef inline bint is_float(int element_type) noexcept:
    return element_type == SKIFF_FLOAT32 or element_type == SKIFF_FLOAT64 or is_half(element_type)


cdef int parse_element(object value, int element_type, str what, skiff_scalar* element) except -1:
    """Stores `value` as one element, if that keeps its meaning."""
    if cnp.PyArray_IsZeroDim(value):
        refuse_mask(value)
        value = value[()]
    cdef bint is_integer = isinstance(value, int) or is_numpy_integer(value)
    cdef bint fits
    if not is_integer and not is_float(element_type):
        raise TypeError(f"{what} must be an integer for {type_name(element_type)}, not {value!r}")
    if not is_integer and not is_real(value):
        raise TypeError(f"{what} must be a Python or NumPy real number, not {value!r}")
    try:
        if is_float(element_type):
            fits = store_float(value, element_type, element) and not overflows_double(value)
        elif SKIFF_INT8 <= element_type <= SKIFF_INT64:
            fits = store_signed(value, element_type, element)
        else:
            fits = store_unsigned(value, element_type, element)
    except OverflowError:
        fits = False
    if not fits:
        raise _errors.NumberRangeError(f"{what}, {value}, does not fit {type_name(element_type)}")


cdef str type_name(int element_type):
    return _dtypes.label(ELEMENT_DTYPES[element_type])


cdef bint is_numpy_integer(object value) except -1:
    """A timedelta64 is an instance of numpy.integer too."""
    return isinstance(value, np.integer) and not isinstance(value, np.timedelta64)


cdef bint overflows_double(object value) except -1:
    return not isinstance(value, (float, int)) and isinf(value) and np.isfinite(value)


cdef bint is_real(object value) except -1:
    if isinstance(value, float) or isinstance(value, np.floating):
        return True
    return is_numpy_scalar(value) and element_type_of(value.dtype) == SKIFF_BFLOAT16


cdef bint store_float(double value, int element_type, skiff_scalar* element) except -1:
    if element_type == SKIFF_FLOAT64:
        element.f64 = value
        return True
    if element_type == SKIFF_FLOAT16:
        PyFloat_Pack2(value, <char*>&element.u16, PY_LITTLE_ENDIAN)
        return True
    if element_type == SKIFF_BFLOAT16:
        element.u16 = to_bfloat16(value)
        return isinf(value) or not isinf(from_bfloat16(element.u16))
    element.f32 = <float>value
    return isinf(value) or not isinf(element.f32)


cdef inline uint16_t to_bfloat16(double value) noexcept:
    cdef skiff_scalar number
    number.f32 = <float>value
    if value != value:
        return number.u32 >> 16 | 0x40  # rounding could carry a NaN's bits away
    if number.f32 != value:  # to odd, so that the second rounding is the only one that counts
        number.u32 = number.u32 - (fabs(number.f32) > fabs(value)) | 1U
    return (number.u32 + 0x7fffU + (number.u32 >> 16 & 1U)) >> 16


cdef inline float from_bfloat16(uint16_t bits) noexcept:
    cdef skiff_scalar number
    number.u32 = <uint32_t>bits << 16
    return number.f32


cdef cnp.ndarray rounded_to_bfloat16(cnp.ndarray floats):
    """`floats` is a C-contiguous array of float64."""
    cdef cnp.ndarray halves = np.empty_like(floats, ELEMENT_DTYPES[SKIFF_BFLOAT16])
    cdef const double* source = <double*>cnp.PyArray_DATA(floats)
    cdef uint16_t* target = <uint16_t*>cnp.PyArray_DATA(halves)
    cdef cnp.npy_intp at
    for at in range(cnp.PyArray_SIZE(floats)):
        target[at] = to_bfloat16(source[at])
    return halves


cdef cnp.ndarray widened_from_bfloat16(cnp.ndarray halves):
    bits = halves.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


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


cdef cnp.dtype accumulator_dtype(int element_type):
    """The 8-byte type in which the engine returns a reduction."""
    if is_float(element_type):
        return ELEMENT_DTYPES[SKIFF_FLOAT64]
    return ELEMENT_DTYPES[SKIFF_INT64 if element_type <= SKIFF_INT64 else SKIFF_UINT64]


cdef object reduction_result(cnp.ndarray accumulator, int element_type, object op):
    """The scalar that NumPy would give: only sums and products of integers widen."""
    if op in ("sum", "prod") and not is_float(element_type):
        return accumulator[()]
    if element_type == SKIFF_BFLOAT16:
        return scalar_of(rounded_to_bfloat16(accumulator), element_type)
    return accumulator.astype(ELEMENT_DTYPES[element_type])[()]


cdef object scalar_of(cnp.ndarray element, int element_type):
    """NumPy has no bfloat16, so that comes as the float32 of the same value."""
    return (widened_from_bfloat16(element) if element_type == SKIFF_BFLOAT16 else element)[()]

# Casts the value of `window[at] = value` to the window's dtype.

cdef object cast_for_assignment(RemoteWindow window, object value):
    """A host value in its own shape, cast as numpy.copyto would. Scalars and lists must fit."""
    cdef LocalArray local
    is_string = isinstance(value, bytes) and window.element.type_num == cnp.NPY_STRING
    view = None if is_string else view_as_array(value, None)
    if type(view) is View:
        return view
    if view is None:
        refuse_nested_masks(value)
        if window.foreign_name is None and is_cast_by_item(window.element, value):
            return cast_items(window.element, value)
    cdef cnp.ndarray array = local_array(
        array_for(window.element, value) if view is None else view, None, &local
    )
    if has_window_dtype(window, dtype_of(array)):
        return array
    cdef bint must_fit = view is None or cnp.PyArray_NDIM(array) == 0
    if element_type_of(dtype_of(array)) == SKIFF_BFLOAT16 and is_float(window.element_type):
        array = widened_from_bfloat16(array)
    cdef bint is_rounded = window.element_type == SKIFF_BFLOAT16
    if window.foreign_name is not None and not is_rounded or _dtypes.foreign_name(array.dtype):
        raise dtype_mismatch(window, array.dtype)
    if not is_rounded:
        return cast_array(window.element, value, array, must_fit)
    cast = rounded_to_bfloat16(cast_array(ELEMENT_DTYPES[SKIFF_FLOAT64], value, array, must_fit))
    if must_fit:
        stored = widened_from_bfloat16(cast)
        require_fit(window.element, array, np.isinf(stored) & np.isfinite(array))
    return cast


cdef object array_for(object dtype, object value):
    """As numpy.asarray, which makes floats or objects of integers that no one dtype holds."""
    array = np.asarray(value)
    if dtype.kind not in "iu" or array.dtype.kind not in "fO":
        return array
    try:
        numbers = np.array([operator.index(each) for each in np.array(value, object).flat], object)
    except TypeError:
        return array
    limits = np.iinfo(dtype)
    require_fit(dtype, numbers, (numbers < limits.min) | (numbers > limits.max))
    return numbers.astype(dtype).reshape(array.shape)


cdef bint is_cast_by_item(object dtype, object value) except -1:
    """numpy.asarray would give a record's fields one dtype, and times one unit."""
    return isinstance(value, (list, tuple)) and (dtype.names is not None or dtype.kind in "mM")


cdef object cast_item(object dtype, object value):
    if is_cast_by_item(dtype, value):
        return cast_items(dtype, value)
    array = array_for(dtype, value)
    return cast_array(dtype, value, array, array is not value or array.ndim == 0)


cdef object cast_items(object dtype, object items):
    """A tuple is one record, as in NumPy."""
    if dtype.names is None or not isinstance(items, tuple):
        parts = np.array([cast_item(dtype, item) for item in items], dtype)
        cast = np.zeros(parts.shape, dtype)  # so that no stray bytes travel between fields
        cast[...] = parts
        return cast
    if len(items) != len(dtype.names):
        raise ValueError(f"the tuple has {len(items)} items, and {dtype} has {len(dtype)} fields")
    cast = np.zeros((), dtype)
    for name, item in zip(dtype.names, items):
        cast[name] = cast_item(dtype[name].base, item)
    return cast


cdef object cast_array(object dtype, object value, object array, bint must_fit):
    """`array` holds `value`."""
    if must_fit and array.dtype.kind in "iu" and dtype.kind in "iu":
        cast = array.astype(dtype)
        require_fit(dtype, array, cast != array)
        return cast
    if array.ndim == 0 and dtype.names and array.dtype.names:
        return cast_items(dtype, tuple([array[name] for name in array.dtype.names]))
    cast = new_array(dtype, cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array))
    # A Python number goes as it is, so that it takes the window's precision.
    source = value if type(value) in (int, float, complex) else array
    with np.errstate(over="ignore" if must_fit else None):
        np.copyto(cast, source, casting="same_kind")
    if must_fit:
        require_fit(dtype, array, out_of_range(array, cast))
    return cast


cdef object out_of_range(object array, object cast):
    """Where a value has overflowed or been cut short. Rounding does not count."""
    kind = cast.dtype.kind
    if kind in "fc" and array.dtype.kind in "iufc":
        return np.isinf(cast) & np.isfinite(array)
    if kind in "SU":
        return cast != array.astype(kind)
    if kind in "mM" and array.dtype.kind == kind and np.can_cast(array.dtype, cast.dtype):
        # A year need not start with a week, so a value may lie between two of the window's.
        following = cast + np.timedelta64(1, np.datetime_data(cast.dtype))
        return ((cast.astype(array.dtype) > array) | (following.astype(array.dtype) < array)
                | (np.isnat(cast) != np.isnat(array)))
    return np.False_


cdef int require_fit(object dtype, object array, object is_changed) except -1:
    if is_changed.any():
        raise _errors.NumberRangeError(
            f"the value, {array[is_changed][0]}, does not fit {_dtypes.label(dtype)}"
        )

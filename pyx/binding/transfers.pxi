# Each operation on a remote window, from its Python arguments to a posted skiff_transfer.
# The blocking, awaitable and posted forms of a method all start here.

cdef inline void aim(skiff_transfer* transfer, RemoteWindow window, Region* remote) noexcept:
    transfer.window = window.id
    transfer.offset = window.offset
    transfer.length = element_count(remote) * window.itemsize
    if transfer.length > 0:
        transfer.offset += remote.origin
        transfer.remote_layout = lay_out(remote, window.itemsize)


cdef inline Pending post_copy(RemoteWindow window, skiff_transfer* transfer, Region* remote,
                              Region* local, void* memory, object buffer):
    aim(transfer, window, remote)
    transfer.local = memory
    if transfer.length > 0:
        transfer.local = <char*>memory + local.origin
        transfer.local_layout = lay_out(local, window.itemsize)
    return post(window.endpoint, transfer, buffer)


cdef inline bint mirrors_window(RemoteWindow window, cnp.ndarray array) noexcept:
    """Whether the array is laid out just as the window is."""
    cdef bint same = (cnp.PyArray_IS_C_CONTIGUOUS(array)
                      and cnp.PyArray_NDIM(array) == window.axes.ndim)
    cdef int axis
    for axis in range(window.axes.ndim):
        same = same and cnp.PyArray_DIM(array, axis) == window.lengths[axis]
    return same


cdef inline Pending post_exact_copy(RemoteWindow window, skiff_transfer* transfer, object at,
                                    cnp.ndarray array, object local_at):
    """A write or read whose two sides must agree in dtype and shape."""
    cdef Region remote, local
    if not has_window_dtype(window, dtype_of(array)):
        raise dtype_mismatch(window, array)
    if at is Ellipsis and local_at is Ellipsis and mirrors_window(window, array):
        transfer.window, transfer.offset, transfer.length = window.id, window.offset, window.nbytes
        transfer.local = cnp.PyArray_DATA(array)
        return post(window.endpoint, transfer, array)
    _remote_starts = select(&remote, &window.axes, at)
    cdef Axes axes = axes_of(array)
    _local_starts = select(&local, &axes, local_at)
    require_same_shape(&local, &remote)
    if transfer.kind == SKIFF_READ:
        require_distinct_elements(&local)
    return post_copy(window, transfer, &remote, &local, cnp.PyArray_DATA(array), array)


cdef inline bint has_window_dtype(RemoteWindow window, cnp.dtype dtype) except -1:
    if dtype is window.element or cnp.PyArray_EquivTypes(dtype, window.element):
        return True
    return window.foreign_name is not None and window.foreign_name == _dtypes.foreign_name(dtype)


cdef object dtype_mismatch(RemoteWindow window, cnp.ndarray array):
    return TypeError(
        f"the local data has dtype {_dtypes.label(array.dtype)} but window {window.name!r} holds "
        f"{_dtypes.label(window.element)}; convert the data to that dtype"
    )


cdef inline int computable_type(RemoteWindow window, str what) except -1:
    if window.element_type == SKIFF_BYTES:
        raise TypeError(
            f"{what} needs integers, float32 or float64 in native byte order, and window "
            f"{window.name!r} holds {_dtypes.label(window.element)}; read it and compute locally"
        )
    return window.element_type


cdef Pending start_write(RemoteWindow window, object data, object at, object local_at, object op,
                         object scale, bint notify, uint32_t flags):
    cdef skiff_transfer transfer
    begin_transfer(&transfer, SKIFF_WRITE, flags | SKIFF_NOTIFY if notify else flags)
    if op is not None:
        transfer.op = parse_operation(op)
        transfer.type = computable_type(window, "a fused write")
    if scale is not None:
        if op is None:
            raise ValueError("scale applies only to a fused write; pass op='sum' or another op too")
        parse_element(scale, window.element, window.element_type, "scale", &transfer.operand)
        transfer.flags |= SKIFF_SCALED
    return post_exact_copy(window, &transfer, at, local_array(data), local_at)


cdef Pending start_notify(RemoteWindow window, uint32_t flags):
    cdef skiff_transfer transfer
    begin_transfer(&transfer, SKIFF_WRITE, flags | SKIFF_NOTIFY)
    transfer.window = window.id
    transfer.offset = window.offset
    return post(window.endpoint, &transfer, None)


cdef int assign(RemoteWindow window, object at, object value) except -1:
    cdef skiff_transfer transfer
    cdef Region remote, local
    cdef skiff_scalar number
    cdef Axes axes = Axes(0, NULL, NULL)
    cdef void* memory = &number
    cdef cnp.ndarray array = None
    _starts = select(&remote, &window.axes, at)
    if (type(value) is int and window.element_type != SKIFF_BYTES
            or type(value) is float and is_float(window.element_type)):
        parse_element(value, window.element, window.element_type, "the value", &number)
    else:
        array = cast_for_assignment(window, value)
        axes = axes_of(array)
        memory = cnp.PyArray_DATA(array)
    broadcast(&local, &axes, &remote)
    begin_transfer(&transfer, SKIFF_WRITE, SKIFF_AWAITED)
    return finish(post_copy(window, &transfer, &remote, &local, memory, array), INFINITY, "a write")


cdef cnp.ndarray cast_for_assignment(RemoteWindow window, object value):
    """`value` in the window's dtype and its own shape, cast as numpy.copyto would."""
    cdef cnp.ndarray array
    is_string = isinstance(value, bytes) and window.element.type_num == cnp.NPY_STRING
    view = None if is_string else view_as_array(value)
    array = local_array(np.asarray(value) if view is None else view)
    if has_window_dtype(window, dtype_of(array)):
        return array
    if view is None and cnp.PyArray_ISINTEGER(array) and window.element.kind in b"iu":
        return np.asarray(value, window.element)  # refuses Python integers that do not fit
    if window.foreign_name is not None or _dtypes.foreign_name(array.dtype) is not None:
        raise dtype_mismatch(window, array)
    cast = new_array(window.element, cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array))
    # A Python number goes as it is, so that it takes the window's precision.
    np.copyto(cast, value if type(value) in (int, float, complex) else array, casting="same_kind")
    return cast


cdef object destination(RemoteWindow window, object at, object out, object local_at):
    """What a read fills and returns."""
    cdef Region remote
    if out is not None:
        return out
    if local_at is not Ellipsis:
        raise ValueError("local_at selects part of `out`; pass out= too")
    if window.foreign_name is not None:
        raise TypeError(
            f"window {window.name!r} holds {window.foreign_name}, which NumPy lacks; "
            "call read with out=, an array of that dtype"
        )
    select(&remote, &window.axes, at)
    return new_array(window.element, remote.ndim, remote.shape)


cdef Pending start_read(RemoteWindow window, object at, object out, object local_at,
                        uint32_t flags):
    cdef skiff_transfer transfer
    cdef cnp.ndarray array = local_array(out)
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("`out` is read-only; pass a writable array")
    begin_transfer(&transfer, SKIFF_READ, flags)
    return post_exact_copy(window, &transfer, at, array, local_at)


cdef object read_now(RemoteWindow window, object at, object out, object local_at, double timeout):
    out = destination(window, at, out, local_at)
    finish(start_read(window, at, out, local_at, SKIFF_AWAITED), timeout, "a read")
    return out


cdef cnp.ndarray new_accumulator(RemoteWindow window):
    computable_type(window, "reduce")
    return new_array(accumulator_dtype(window.element), 0, NULL)


cdef Pending start_reduce(RemoteWindow window, object op, object at, cnp.ndarray accumulator,
                          uint32_t flags):
    cdef skiff_transfer transfer
    cdef Region remote
    begin_transfer(&transfer, SKIFF_REDUCE, flags)
    transfer.op = parse_operation(op)
    transfer.type = window.element_type
    _starts = select(&remote, &window.axes, at)
    if element_count(&remote) == 0 and transfer.op in (SKIFF_MIN, SKIFF_MAX):
        raise ValueError(f"the {op} of no elements is undefined; select at least one with `at`")
    aim(&transfer, window, &remote)
    transfer.local = cnp.PyArray_DATA(accumulator)
    return post(window.endpoint, &transfer, accumulator)


cdef cnp.ndarray new_element(RemoteWindow window):
    computable_type(window, "an atomic operation")
    return new_array(window.element, 0, NULL)


cdef Pending start_atomic(RemoteWindow window, uint32_t kind, object expected, object value,
                          object at, cnp.ndarray old, uint32_t flags):
    cdef skiff_transfer transfer
    cdef Region remote
    begin_transfer(&transfer, kind, flags)
    transfer.type = window.element_type
    parse_element(value, window.element, window.element_type, "the value", &transfer.operand)
    if kind == SKIFF_COMPARE_SWAP:
        parse_element(expected, window.element, window.element_type, "expected", &transfer.expected)
    select(&remote, &window.axes, at)
    if element_count(&remote) != 1:
        raise ValueError(
            "an atomic operation works on one element, and `at` selects shape "
            f"{shape_tuple(remote.ndim, remote.shape)}; for several, use write(..., op='sum')"
        )
    aim(&transfer, window, &remote)
    transfer.local = cnp.PyArray_DATA(old)
    return post(window.endpoint, &transfer, old)

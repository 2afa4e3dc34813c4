# Writes, reductions and atomics, from their Python arguments to a posted skiff_transfer.
# The blocking, awaitable and posted forms of a method all start here.

cdef extern from "Python.h":
    long long_or_minus_one "PyLong_AsLongAndOverflow"(object integer, int* overflow)

cdef tuple NO_ARGS = ()

# A write or a read, ready to be posted or added to a chain. The transfer points at the regions.
cdef struct Plan:
    skiff_transfer transfer
    Region remote
    Region local


cdef inline void set_remote(skiff_transfer* transfer, RemoteWindow window, Region* remote) noexcept:
    transfer.window = window.id
    transfer.offset = window.offset
    transfer.length = element_count(remote) * window.itemsize
    if transfer.length > 0:
        transfer.offset += remote.origin
        transfer.remote_layout = to_layout(remote, window.itemsize)


cdef inline void set_both_sides(Plan* plan, RemoteWindow window, const LocalArray* array,
                                int64_t itemsize) noexcept:
    set_remote(&plan.transfer, window, &plan.remote)
    plan.transfer.local = array.data
    if plan.transfer.length > 0:
        plan.transfer.local = array.data + plan.local.origin
        plan.transfer.local_layout = to_layout(&plan.local, itemsize)
        plan.transfer.place = array.place


cdef inline Pending post_to(RemoteWindow window, const skiff_transfer* transfer, object buffer):
    if unlikely(window.is_replica) and transfer.kind not in (SKIFF_READ, SKIFF_REDUCE):
        window.require_changeable()
    return post(window.endpoint, transfer, buffer, window.is_on_device or transfer.place != NULL)


cdef inline bint matches_window(RemoteWindow window, const LocalArray* array) noexcept:
    """Whether the array is laid out just as the window is."""
    cdef bint same = (window.is_contiguous and array.is_contiguous
                      and array.axes.ndim == window.axes.ndim)
    cdef int axis
    for axis in range(window.axes.ndim):
        same = same and array.axes.shape[axis] == window.lengths[axis]
    return same


cdef inline bint plan_fast_path(skiff_transfer* transfer, RemoteWindow window, object at,
                                object data) noexcept:
    """The fast path: a copy between a contiguous ndarray and the whole window or one of its rows.

    False leaves all else, mistakes included, to the general path, which takes twice as long.
    """
    cdef int skipped = at is not Ellipsis
    cdef Py_ssize_t row = 0
    cdef int axis, overflow
    if not likely(cnp.PyArray_CheckExact(data) and (not skipped or type(at) is int)
                  and <void*>cnp.PyArray_DESCR(<cnp.ndarray>data) == <void*>window.element
                  and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>data)
                  and cnp.PyArray_NDIM(<cnp.ndarray>data) == window.axes.ndim - skipped
                  and window.is_contiguous and window.nbytes > 0
                  and not PyDataType_REFCHK(window.element)):
        return False
    for axis in range(skipped, window.axes.ndim):
        if unlikely(cnp.PyArray_DIM(<cnp.ndarray>data, axis - skipped) != window.lengths[axis]):
            return False
    if skipped:
        row = long_or_minus_one(at, &overflow)
        if not 0 <= row < window.lengths[0]:
            return False
    transfer.window, transfer.local = window.id, cnp.PyArray_DATA(<cnp.ndarray>data)
    transfer.length = <uint64_t>window.strides[0] if skipped else window.nbytes
    transfer.offset = window.offset + row * transfer.length
    return True


cdef inline object plan_copy(Plan* plan, RemoteWindow window, object at, const LocalArray* array,
                             object local_at):
    """Matches two sides of one shape. Keep the result for as long as the plan is used."""
    if at is Ellipsis and local_at is Ellipsis and matches_window(window, array):
        plan.transfer.window, plan.transfer.offset = window.id, window.offset
        plan.transfer.length = window.nbytes
        plan.transfer.local, plan.transfer.place = array.data, array.place
        return None
    remote_starts = select(&plan.remote, &window.axes, at)
    local_starts = select(&plan.local, &array.axes, local_at)
    require_same_shape(&plan.local, &plan.remote)
    if plan.transfer.kind == SKIFF_READ:
        require_distinct_elements(&plan.local)
    if unlikely(not window.is_contiguous):
        follow_memory_order(&plan.remote, &plan.local)
    set_both_sides(plan, window, array, itemsize_of(array))
    return remote_starts if local_starts is None else (remote_starts, local_starts)


cdef inline bint has_window_dtype(RemoteWindow window, cnp.dtype dtype) except -1:
    if dtype is window.element:
        return True
    if window.foreign_name is not None:
        return window.foreign_name == _dtypes.foreign_name(dtype)
    return cnp.PyArray_EquivTypes(dtype, window.element)


cdef object dtype_mismatch(RemoteWindow window, cnp.dtype dtype):
    return TypeError(
        f"the local data has dtype {_dtypes.label(dtype)} but {window.label()} holds "
        f"{_dtypes.label(window.element)}; convert the data to that dtype"
    )


cdef inline int take_local_dtype(skiff_transfer* transfer, RemoteWindow window,
                                 const LocalArray* array) except -1:
    """The local data has the window's dtype, or is converted on its way."""
    if has_window_dtype(window, <cnp.dtype>array.dtype):
        return 0
    transfer.type = convertible_type_of(window.element)
    transfer.local_type = convertible_type_of(<cnp.dtype>array.dtype)
    if transfer.type == SKIFF_BYTES or transfer.local_type == SKIFF_BYTES:
        raise dtype_mismatch(window, <cnp.dtype>array.dtype)


cdef inline int computable_type(RemoteWindow window, str what) except -1:
    if window.element_type == SKIFF_BYTES:
        raise TypeError(
            f"{what} needs integers, float16, bfloat16, float32 or float64 in native byte order, "
            f"and {window.label()} holds {_dtypes.label(window.element)}; "
            "read it and compute locally"
        )
    return window.element_type


cdef inline int refuse_arguments(object args) except -1:
    if type(args) is not tuple or len(<tuple>args) > 0:
        raise ValueError("args are for a kernel; pass it as op=")


cdef inline object plan_write(Plan* plan, RemoteWindow window, const LocalArray* array, object at,
                              object local_at, object op, object scale, object args, object tag,
                              uint32_t flags):
    """Keep the result for as long as the plan is used."""
    cdef skiff_transfer* transfer = &plan.transfer
    window.require_changeable()
    begin_transfer(transfer, SKIFF_WRITE, flags)
    set_tag(transfer, tag)
    if type(op) is Kernel:
        if scale is not None:
            raise ValueError("scale applies only to the built-in ops; give a kernel its args")
        starts = plan_copy(plan, window, at, array, local_at)
        return starts, attach_call(transfer, <Kernel>op, window, array, args)
    refuse_arguments(args)
    if op is not None:
        transfer.op = parse_operation(op)
        transfer.type = computable_type(window, "a fused write")
    if scale is not None:
        if op is None:
            raise ValueError("scale applies only to a fused write; pass op='sum' or another op too")
        parse_element(scale, window.element_type, "scale", &transfer.operand)
        transfer.flags |= SKIFF_SCALED
    take_local_dtype(transfer, window, array)
    return plan_copy(plan, window, at, array, local_at)


cdef inline bint has_no_options(object local_at, object op, object scale, object args,
                                object stream) noexcept:
    return likely(op is None and scale is None and stream is None and local_at is Ellipsis
                  and args is NO_ARGS)


cdef inline Request coalesce_write(RemoteWindow window, object data, object at):
    """Adds a small write to the last detached request. None if it cannot be added."""
    cdef skiff_transfer transfer
    cdef Request request
    cdef Pending detached = window.endpoint.last_detached
    begin_transfer(&transfer, SKIFF_WRITE, 0)
    if (detached is None or window.is_replica or not plan_fast_path(&transfer, window, at, data)
            or skiff_try_join(detached.handle, &transfer) < 0):
        return None
    request = new_request(window.endpoint, detached, None)
    request.is_coalesced = True
    return request


cdef inline Pending start_write(RemoteWindow window, object data, object at, object local_at,
                                object op, object scale, object args, object tag, object stream,
                                uint32_t flags):
    cdef skiff_transfer transfer
    if has_no_options(local_at, op, scale, args, stream) and likely(tag is None):
        begin_transfer(&transfer, SKIFF_WRITE, flags)
        if plan_fast_path(&transfer, window, at, data):
            return with_buffer(post_to(window, &transfer, data), data, flags)
    return start_general_write(window, data, at, local_at, op, scale, args, tag, stream, flags)


cdef Pending start_general_write(RemoteWindow window, object data, object at, object local_at,
                                 object op, object scale, object args, object tag, object stream,
                                 uint32_t flags):
    cdef Plan plan
    cdef LocalArray local
    array = local_array(data, stream, &local)
    _parts = plan_write(&plan, window, &local, at, local_at, op, scale, args, tag, flags)
    return with_buffer(post_to(window, &plan.transfer, array), array, flags)


cdef void plan_empty(skiff_transfer* transfer, RemoteWindow window, uint32_t kind,
                     uint32_t flags) noexcept:
    """A transfer that moves no bytes."""
    begin_transfer(transfer, kind, flags)
    transfer.window = window.id
    transfer.offset = window.offset


cdef int plan_notify(skiff_transfer* transfer, RemoteWindow window, object tag,
                     uint32_t flags) except -1:
    plan_empty(transfer, window, SKIFF_WRITE, flags | SKIFF_NOTIFY)
    return set_tag(transfer, tag)


cdef Pending start_notify(RemoteWindow window, object tag, uint32_t flags):
    cdef skiff_transfer transfer
    plan_notify(&transfer, window, tag, flags)
    return post_to(window, &transfer, None)


cdef inline bint is_plain_number(RemoteWindow window, object value) noexcept:
    return (type(value) is int and window.element_type != SKIFF_BYTES
            or type(value) is float and is_float(window.element_type))


cdef int assign(RemoteWindow window, object at, object value) except -1:
    cdef Plan plan
    cdef LocalArray local
    cdef skiff_scalar number
    cdef int64_t itemsize = window.itemsize
    array = None
    _starts = select(&plan.remote, &window.axes, at)
    begin_transfer(&plan.transfer, SKIFF_WRITE, SKIFF_AWAITED)
    if is_plain_number(window, value):
        parse_element(value, window.element_type, "the value", &number)
        local.data, local.place, local.axes = <char*>&number, NULL, Axes(0, NULL, NULL)
    else:
        array = cast_for_assignment(window, value)
        describe_array(array, &local)
        take_local_dtype(&plan.transfer, window, &local)
        itemsize = itemsize_of(&local)
    broadcast(&plan.local, &local.axes, &plan.remote)
    set_both_sides(&plan, window, &local, itemsize)
    return finish(post_to(window, &plan.transfer, array), INFINITY, "a write")


cdef cnp.ndarray new_accumulator(RemoteWindow window):
    computable_type(window, "reduce")
    return new_array(accumulator_dtype(window.element_type), 0, NULL)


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
    set_remote(&transfer, window, &remote)
    transfer.local = cnp.PyArray_DATA(accumulator)
    return post_to(window, &transfer, accumulator)


cdef cnp.ndarray new_element(RemoteWindow window):
    computable_type(window, "an atomic operation")
    return new_array(window.element, 0, NULL)


cdef Pending start_atomic(RemoteWindow window, uint32_t kind, object expected, object value,
                          object at, cnp.ndarray old, uint32_t flags):
    cdef skiff_transfer transfer
    cdef Region remote
    begin_transfer(&transfer, kind, flags)
    transfer.type = window.element_type
    parse_element(value, window.element_type, "the value", &transfer.operand)
    if kind == SKIFF_COMPARE_SWAP:
        parse_element(expected, window.element_type, "expected", &transfer.expected)
    select(&remote, &window.axes, at)
    if element_count(&remote) != 1:
        raise ValueError(
            "an atomic operation works on one element, and `at` selects shape "
            f"{shape_tuple(remote.ndim, remote.shape)}; for several, use write(..., op='sum')"
        )
    set_remote(&transfer, window, &remote)
    transfer.local = cnp.PyArray_DATA(old)
    return post_to(window, &transfer, old)

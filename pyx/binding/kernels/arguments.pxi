# A kernel's arguments, checked against its parameters.

@cython.final
@cython.internal
cdef class KernelCall:
    cdef skiff_call call
    cdef skiff_argument arguments[SKIFF_MAX_PARAMETERS]
    cdef Kernel kernel
    cdef Endpoint endpoint


cdef KernelCall new_call(Kernel kernel, Endpoint endpoint, tuple args, Py_ssize_t first):
    """`args` go to the parameters from `first` on."""
    cdef KernelCall call = KernelCall.__new__(KernelCall)
    cdef Py_ssize_t at, index
    if first + len(args) != len(kernel.parameters):
        wanted = kernel.parameters[first:]
        raise TypeError(
            f"the kernel takes {len(wanted)} {'in args' if first else 'arguments'} "
            f"({', '.join(wanted) or 'none'}), not {len(args)}"
        )
    call.kernel, call.endpoint = kernel, endpoint
    call.call.size, call.call.kernel = sizeof(skiff_call), kernel.handle
    call.call.arguments, call.call.argument_count = &call.arguments[0], len(args)
    for at in range(len(args)):
        index = first + at
        if kernel.flags[index] & SKIFF_POINTER:
            window = window_argument(kernel, index, args[at], endpoint)
            call.arguments[at].window, call.arguments[at].offset = window.id, window.offset
        else:
            parse_element(
                args[at], kernel.types[index], kernel.labels[index], &call.arguments[at].value
            )
    return call


cdef RemoteWindow window_argument(Kernel kernel, Py_ssize_t index, object value, Endpoint endpoint):
    label = kernel.labels[index]
    if type(value) is not RemoteWindow:
        raise TypeError(
            f"{label} is a pointer, so it takes one of the peer's windows, not "
            f"{type(value).__name__}; write the data to a window first"
        )
    cdef RemoteWindow window = <RemoteWindow>value
    ensure_connected(window, INFINITY)
    if window.endpoint is not endpoint:
        raise ValueError(
            f"{label} was given a window of another endpoint; a kernel's windows must all come "
            "from the one that runs it"
        )
    require_c_order(window)
    if kernel.types[index] != SKIFF_BYTES and kernel.types[index] != <uint32_t>window.element_type:
        raise pointer_mismatch(kernel, index, window.label(), window.element)
    cdef bint is_const = kernel.flags[index] & SKIFF_CONST
    if ("r" if is_const else "w") not in window.access:
        remedy = "" if is_const else "; declare the pointer const if the kernel only reads it"
        raise PermissionError(
            EPERM, f"{label} was given {window.label()}, whose access is {window.access!r}{remedy}"
        )
    return window


cdef int require_c_order(RemoteWindow window) except -1:
    if not window.is_contiguous:
        raise ValueError(
            f"{window.label()} is transposed, and a kernel needs its windows in C order; "
            "its owner must register a contiguous array"
        )


cdef object pointer_mismatch(Kernel kernel, Py_ssize_t index, str holder, cnp.dtype dtype):
    return TypeError(
        f"{kernel.labels[index]} points to {type_name(kernel.types[index])}, but {holder} holds "
        f"{_dtypes.label(dtype)}; change one to match the other"
    )


cdef int require_two_sides(Kernel kernel) except -1:
    cdef int index
    for index in range(2):
        if not kernel.flags[index] & SKIFF_POINTER or kernel.types[index] == SKIFF_BYTES:
            raise TypeError(
                "in a write or a read, a kernel's first two parameters are the destination and the "
                'source, and must point to numbers, as in "float* dst, const float* src"'
            )


cdef KernelCall attach_call(skiff_transfer* transfer, Kernel kernel, RemoteWindow window,
                            const LocalArray* array, object args):
    """Runs the kernel on a write or a read whose remote side is set."""
    cdef int remote = 0 if transfer.kind == SKIFF_WRITE else 1
    cdef cnp.dtype dtype = <cnp.dtype>array.dtype
    require_two_sides(kernel)
    require_c_order(window)
    if kernel.types[remote] != <uint32_t>window.element_type:
        raise pointer_mismatch(kernel, remote, window.label(), window.element)
    if kernel.types[1 - remote] != <uint32_t>element_type_of(dtype):
        raise pointer_mismatch(kernel, 1 - remote, "the local array", dtype)
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"args must be a tuple, as in args=(1.0,), not {type(args).__name__}")
    args = tuple(args)
    cdef KernelCall call = new_call(kernel, window.endpoint, args, 2)
    transfer.type = window.element_type
    transfer.call = &call.call
    return call


cdef KernelCall launch_call(Kernel kernel, Endpoint endpoint, tuple args, object count,
                            object group, object shared_bytes):
    """With `endpoint` None, the first window says where it runs."""
    cdef int axis
    windows = [value for value in args if type(value) is RemoteWindow]
    if endpoint is None and windows:
        endpoint = (<RemoteWindow>windows[0]).endpoint
    cdef KernelCall call = new_call(kernel, endpoint, args, 0)
    if not windows:
        raise TypeError("a kernel runs where its windows are, so it needs a pointer parameter")
    if count is not None:
        counts = extents(count, "count", 0, sys.maxsize)
        # The engine would take a later 0 for 1, and all zeros for no count.
        call.call.count[1] = 1
        for axis in range(0 if 0 in counts else len(counts)):
            call.call.count[axis] = counts[axis]
    if group is not None:
        sizes = extents(group, "group", 1, UINT32_MAX)
        for axis in range(3):
            call.call.group[axis] = sizes[axis] if axis < len(sizes) else 1
    call.call.shared_bytes = bounded(shared_bytes, "shared_bytes", 0, UINT32_MAX)
    return call


cdef list extents(object value, str what, object lowest, object highest):
    lengths = value if isinstance(value, (tuple, list)) else (value,)
    if not 1 <= len(lengths) <= 3:
        raise ValueError(f"{what} must have 1 to 3 dimensions, not {len(lengths)}")
    return [bounded(length, what, lowest, highest) for length in lengths]


cdef object bounded(object value, str what, object lowest, object highest):
    if not PyIndex_Check(value):
        raise TypeError(f"{what} takes integers, not {value!r}")
    number = operator.index(value)
    if not lowest <= number <= highest:
        raise ValueError(f"{what} must be from {lowest} to {highest}, not {number}")
    return number


cdef inline void plan_launch(skiff_transfer* transfer, KernelCall call, uint32_t flags) noexcept:
    begin_transfer(transfer, SKIFF_LAUNCH, flags)
    transfer.call = &call.call


cdef Pending start_launch(KernelCall call, uint32_t flags):
    cdef skiff_transfer transfer
    plan_launch(&transfer, call, flags)
    return post(call.endpoint, &transfer, None)

# Reads, and the results that are known only once a transfer has ended.

@cython.final
@cython.internal
cdef class FilterResult:
    """The array that a filter fills, and how many elements the engine has put there."""
    cdef object out
    cdef uint64_t count

    def __cinit__(self, out):
        self.out = out


cdef inline object result_of(object out):
    if type(out) is FilterResult:
        return (<FilterResult>out).out[:(<FilterResult>out).count]
    if type(out) is list:  # what each read of a chain or a batch fills in one run
        return [result_of(each) for each in <list>out]
    return out


cdef inline object destination(RemoteWindow window, object at, object out, object local_at,
                               object op):
    """What a read fills. `result_of` makes the caller's result of it."""
    if op is not None and type(op) is not Kernel:
        raise TypeError(f"a read's op must be a skiff.Kernel, not {op!r}; see also reduce()")
    if out is None:
        out = new_destination(window, at, local_at, <Kernel>op)
    return FilterResult(out) if op is not None and (<Kernel>op).filters else out


cdef cnp.ndarray new_destination(RemoteWindow window, object at, object local_at, Kernel kernel):
    cdef Region remote
    cdef cnp.npy_intp count
    if local_at is not Ellipsis:
        raise ValueError("local_at selects part of `out`; pass out= too")
    dtype, foreign_name = window.element, window.foreign_name
    if kernel is not None:
        require_two_sides(kernel)
        dtype = ELEMENT_DTYPES[kernel.types[0]]
        foreign_name = _dtypes.foreign_name(dtype)
    if foreign_name is not None:
        origin = f"{window.label()} holds" if kernel is None else "the kernel gives"
        raise TypeError(
            f"{origin} {foreign_name}, which NumPy lacks; "
            "call read with out=, an array of that dtype"
        )
    select(&remote, &window.axes, at)
    if kernel is not None and kernel.filters:
        count = element_count(&remote)
        return new_array(dtype, 1, &count)
    return new_array(dtype, remote.ndim, remote.shape)


cdef inline object plan_read(Plan* plan, RemoteWindow window, object at, object out,
                             object local_at, object op, object args, object stream,
                             uint32_t flags):
    """`out` is from `destination`. Keep the result until the read has ended."""
    cdef LocalArray local
    cdef bint filters = type(out) is FilterResult
    array = local_array((<FilterResult>out).out if filters else out, stream, &local)
    if not local.is_writable:
        raise ValueError("`out` is read-only; pass a writable array")
    begin_transfer(&plan.transfer, SKIFF_READ, flags)
    if op is None:
        refuse_arguments(args)
        take_local_dtype(&plan.transfer, window, &local)
        starts = plan_copy(plan, window, at, &local, local_at)
        return array if starts is None else (array, starts)
    if not (<Kernel>op).flags[1] & SKIFF_CONST:
        window.require_changeable()
    if filters:
        starts = plan_filter(plan, window, at, &local, local_at)
    else:
        starts = plan_copy(plan, window, at, &local, local_at)
    cdef KernelCall call = attach_call(&plan.transfer, <Kernel>op, window, &local, args)
    if filters:
        call.call.produced = &(<FilterResult>out).count
    return array, starts, call, out


cdef inline object read_array(object parts):
    """The local array in what `plan_read` returned."""
    return (<tuple>parts)[0] if type(parts) is tuple else parts


cdef object plan_filter(Plan* plan, RemoteWindow window, object at, const LocalArray* array,
                        object local_at):
    starts = select(&plan.remote, &window.axes, at)
    cdef int64_t count = element_count(&plan.remote)
    if local_at is not Ellipsis or array.axes.ndim != 1 or array.axes.shape[0] < count:
        raise ValueError(
            f"a filter may keep all {count} elements, so `out` must have one dimension of at least "
            "that length, and no local_at"
        )
    require_contiguous(array, "a filter's `out`")
    set_remote(&plan.transfer, window, &plan.remote)
    plan.transfer.local, plan.transfer.place = array.data, array.place
    return starts


cdef inline Pending start_read(RemoteWindow window, object at, object out, object local_at,
                               object op, object args, object stream, uint32_t flags):
    cdef skiff_transfer transfer
    if has_no_options(local_at, op, None, args, stream):
        begin_transfer(&transfer, SKIFF_READ, flags)
        if plan_fast_path(&transfer, window, at, out) and cnp.PyArray_ISWRITEABLE(out):
            return with_buffer(post_to(window, &transfer, out), out, flags)
    return start_general_read(window, at, out, local_at, op, args, stream, flags)


cdef Pending start_general_read(RemoteWindow window, object at, object out, object local_at,
                                object op, object args, object stream, uint32_t flags):
    cdef Plan plan
    parts = plan_read(&plan, window, at, out, local_at, op, args, stream, flags)
    note_change(read_array(parts))
    return with_buffer(post_to(window, &plan.transfer, parts), read_array(parts), flags)


cdef object read_now(RemoteWindow window, object at, object out, object local_at, object op,
                     object args, object stream, uint32_t flags, double timeout):
    if unlikely(out is None or op is not None):
        out = destination(window, at, out, local_at, op)
    pending = start_read(window, at, out, local_at, op, args, stream, flags | SKIFF_AWAITED)
    finish(pending, timeout, "a read")
    return result_of(out)

# The steps of a chain or a batch, kept so that each run can give its reads arrays of their own.

cdef enum StepKind:
    STEP_TRANSFER, STEP_WAIT, STEP_FORWARD


@cython.final
@cython.internal
cdef class Step:
    cdef StepKind kind
    cdef Plan plan
    cdef skiff_forward forward
    cdef object parts  # all that the two above point into
    cdef Buffer buffer
    cdef Batch batch  # if that is what it runs
    cdef list allocations  # of its windows
    cdef object out  # a read's, from `destination`
    cdef bint owns_out  # the caller gave none, so `out` is only the template for each run's

    cdef inline bint differs_by_run(self) noexcept:
        return (self.owns_out or type(self.out) is FilterResult
                or (self.batch is not None and self.batch.differs_by_run))

    cdef int add_to(self, Prepared prepared, const skiff_transfer* transfer) except -1:
        cdef int code
        if self.kind == STEP_TRANSFER:
            return add_transfer(prepared, transfer)
        cdef skiff_chain* chain = (<Chain>prepared).handle
        with nogil:
            if self.kind == STEP_WAIT:
                code = skiff_chain_add_wait(chain, transfer.window, transfer.offset)
            else:
                code = skiff_chain_add_forward(chain, &self.forward, transfer)
        return check(code)

    cdef object add_for_one_run(self, Prepared prepared):
        """Returns what this run's read fills."""
        cdef skiff_transfer transfer = self.plan.transfer
        cdef skiff_call call
        cdef bint filters = type(self.out) is FilterResult
        out = (<FilterResult>self.out).out if filters else self.out
        if self.owns_out:
            out = new_array(dtype_of(out), cnp.PyArray_NDIM(out), cnp.PyArray_DIMS(out))
            transfer.local = cnp.PyArray_DATA(out)
        if filters:
            out = FilterResult(out)
            call = transfer.call[0]
            call.produced = &(<FilterResult>out).count
            transfer.call = &call
        self.add_to(prepared, &transfer)
        return out


cdef int add_transfer(Prepared prepared, const skiff_transfer* transfer) except -1:
    cdef bint is_batch = type(prepared) is Batch
    cdef int code
    with nogil:
        if is_batch:
            code = skiff_batch_add((<Batch>prepared).handle, transfer)
        else:
            code = skiff_chain_add((<Chain>prepared).handle, transfer)
    return check(code)


cdef list allocations_of(tuple operands):
    return [(<RemoteWindow>each).allocation for each in operands if type(each) is RemoteWindow]


cdef Step read_step(RemoteWindow window, object at, object out, object local_at, object op,
                    object args, object stream, uint32_t flags):
    cdef Step step = Step.__new__(Step)
    step.owns_out = out is None
    step.out = destination(window, at, out, local_at, op)
    step.parts = plan_read(&step.plan, window, at, step.out, local_at, op, args, stream, flags)
    step.buffer = persistent_buffer(read_array(step.parts))
    return step


cdef RemoteWindow forward_target(Endpoint endpoint, object target):
    if type(target) is RemoteWindow:
        ensure_connected(<RemoteWindow>target, INFINITY)
        return <RemoteWindow>target
    if type(target) is not Window:
        raise TypeError(
            "forward needs a third party's RemoteWindow, or a Window of our own; "
            f"not {type(target).__name__}"
        )
    cdef Window own = <Window>target
    if own.closed:
        raise _errors.ClosedError(EBADF, f"window {own.name!r} is closed")
    if own.owner is not endpoint and (endpoint.accepted_by is None
                                      or own.owner is not endpoint.accepted_by()):
        raise ValueError(
            f"the chain's peer cannot see window {own.name!r}; register the array on that endpoint"
        )
    return own.as_target


cdef Step forward_step(RemoteWindow source, RemoteWindow target, object at, object local_at,
                       object op, object scale, object args, object tag, uint32_t flags,
                       object address):
    """A write whose local array is the peer's window, with its offset for an address."""
    cdef Step step = Step.__new__(Step)
    cdef LocalArray local = LocalArray(<char*>source.offset, NULL, <PyObject*>source.element,
                                       source.axes, True, False)
    cdef bytes where = None if address is None else to_engine(address, "the address")
    parts = plan_write(&step.plan, target, &local, at, local_at, op, scale, args, tag, flags)
    step.kind, step.parts = STEP_FORWARD, (parts, target, where)
    step.forward.size = sizeof(skiff_forward)
    step.forward.window, step.forward.offset = source.id, <uint64_t>step.plan.transfer.local
    step.plan.transfer.local = NULL
    if target.endpoint is not None:
        step.forward.third = target.endpoint.handle
    if where is not None:
        step.forward.address = where
    return step

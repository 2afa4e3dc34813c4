# Windows that the peer allocates for us.

cdef Pending start_allocation(Endpoint endpoint, object shape, object dtype, object device,
                              object name, cnp.ndarray offset, uint32_t flags):
    cdef skiff_transfer transfer
    cdef skiff_allocation allocation
    cdef skiff_remote_info info
    cdef bytes device_text = to_engine(device, "device")
    cdef bytes name_text = None if name is None else window_name(name)
    shape, dtype = _dtypes.for_allocation(shape, dtype)
    allocation_size(math.prod(shape) * dtype.itemsize)
    describe_elements(&info, dtype, shape)
    memset(&allocation, 0, sizeof(allocation))
    allocation.size = sizeof(allocation)
    allocation.itemsize, allocation.ndim = info.itemsize, info.ndim
    allocation.shape = info.shape
    allocation.dtype = info.dtype
    allocation.device = device_text
    if name_text is not None:
        allocation.name = name_text
    release_finished(endpoint)
    begin_transfer(&transfer, SKIFF_ALLOCATE, flags)
    transfer.allocation = &allocation
    transfer.local = cnp.PyArray_DATA(offset)
    return post(endpoint, &transfer, offset)


cdef RemoteWindow window_at(Endpoint endpoint, uint64_t offset, double timeout):
    cdef WindowLookup lookup
    lookup.endpoint, lookup.name, lookup.offset = endpoint.handle, NULL, offset
    if wait_until(wait_for_window, &lookup, timeout):
        return freed_when_dropped(new_remote_window(endpoint, &lookup.info))
    return None


def _windows_at(Endpoint endpoint, offset, double timeout=0):
    """Not nested in `_allocate`, where a reference cycle would keep a dropped window alive."""
    window = window_at(endpoint, offset.item(), timeout)
    return [] if window is None else [window]  # a window's own truth is its length


async def _allocate(Endpoint endpoint, shape, dtype, device, name, double timeout, bint blocks):
    """With `blocks` it never suspends."""
    cdef double deadline = deadline_after(timeout)
    offset = np.zeros((), np.uint64)
    look = partial(_windows_at, endpoint, offset)
    windows = []
    flags = SKIFF_AWAITED if blocks else 0
    pending = start_allocation(endpoint, shape, dtype, device, name, offset, flags)
    try:
        if pending is None:
            answered = True
        else:
            answered = pending.wait(timeout) if blocks else await _wait(endpoint, pending, timeout)
        if answered and blocks:
            windows = look(time_left(deadline))
        elif answered:
            windows = await _wait_until(endpoint, look, time_left(deadline))
    except FileNotFoundError as error:
        raise unknown_device(error) from None
    finally:
        if not windows:  # the peer may still make the window
            abandoned_allocations.append((weakref.ref(endpoint), pending, offset))
    if not windows:
        raise timed_out("an allocation")
    return windows[0]


cdef Pending start_free(RemoteWindow window, uint32_t flags):
    cdef skiff_transfer transfer
    plan_empty(&transfer, window, SKIFF_DEALLOCATE, flags)
    return post_to(window, &transfer, None)

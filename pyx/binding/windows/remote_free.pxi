# Frees a window without a name at the peer once nothing here refers to it.
#
# The request takes its turn behind the transfers that have been posted, so those need no reference.

cdef object unfinished_frees = deque()  # dropping a Pending would cancel it
cdef list abandoned_allocations = []  # (weak endpoint, Pending or None, offset)


@cython.final
@cython.internal
@cython.no_gc
cdef class RemoteAllocation:
    """What a RemoteWindow and the chains that use it refer to."""
    cdef object endpoint  # weakly, since the endpoint may hold a chain's run that holds this
    cdef uint64_t id
    cdef uint64_t offset

    def __dealloc__(self):
        cdef skiff_transfer transfer
        cdef Pending pending
        cdef Endpoint endpoint = None if self.endpoint is None else self.endpoint()
        if endpoint is None or endpoint.is_closed:
            return
        while unfinished_frees and (<Pending>unfinished_frees[0]).has_ended():
            unfinished_frees.popleft()
        begin_transfer(&transfer, SKIFF_DEALLOCATE, 0)
        transfer.window, transfer.offset = self.id, self.offset
        pending = Pending.__new__(Pending)
        # It fails only if the window has gone already, by free() or with the connection.
        if skiff_post(endpoint.handle, &transfer, &pending.handle) == 0 and pending.handle != NULL:
            skiff_request_mark_awaited(pending.handle)  # so that the exit does not wait for it
            unfinished_frees.append(pending)


cdef RemoteWindow freed_when_dropped(RemoteWindow window):
    cdef RemoteAllocation allocation
    if window.name is None:
        allocation = RemoteAllocation.__new__(RemoteAllocation)
        allocation.id, allocation.offset = window.id, window.offset
        allocation.endpoint = weakref.ref(window.endpoint)
        window.allocation = allocation
    return window


cdef int free_abandoned_allocations() except -1:
    global abandoned_allocations
    cdef Endpoint endpoint
    cdef Pending pending
    entries, abandoned_allocations = abandoned_allocations, []
    for entry in entries:
        endpoint, pending, offset = entry[0](), entry[1], entry[2]
        if endpoint is None or endpoint.is_closed:
            continue
        try:
            if (pending is not None and not pending.wait(0)
                    or window_at(endpoint, offset.item(), 0) is None):
                abandoned_allocations.append(entry)
        except (OSError, MemoryError, ValueError):  # no window was made, or it has gone
            pass


cdef int release_finished(Endpoint endpoint) except -1:
    """Lets go of what has ended unobserved. For fences, allocations and closing."""
    cdef Pending pending
    if posted_buffers:
        release_ended_buffers()
    if endpoint.triggered_chains:
        drop_ended_chains(endpoint)
    if abandoned_allocations:
        free_abandoned_allocations()
    for _ in range(len(unfinished_frees)):
        pending = unfinished_frees.popleft()
        if not pending.has_ended():
            unfinished_frees.append(pending)

# Keeps a program's own array registered with network cards.

@cython.final
cdef class PinnedArray(Handle):
    """Keeps an array registered, from `pin`, until it is closed or dropped.

    It is a context manager.
    """
    cdef skiff_pinned* handle
    cdef Buffer buffer

    def __dealloc__(self):
        with nogil:
            skiff_unpin(self.handle)

    def __repr__(self):
        return f"<skiff.PinnedArray{' closed' if self.closed else ''}>"

    @property
    def closed(self):
        """Whether it has been closed."""
        return self.buffer is None

    def close(self):
        """Lets go of the array. Transfers that are under way go on."""
        cdef skiff_pinned* handle = self.handle
        _buffer, self.buffer, self.handle = self.buffer, None, NULL
        with nogil:
            skiff_unpin(handle)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        self.close()


def pin(array):
    """Lets RDMA devices keep an array registered from one transfer to the next.

    Without it, a large array is registered for each transfer, which can take longer than the
    transfer does. Arrays from `zeros` need none. On other transports it changes nothing.

    Args:
        array: Any local array. Its views profit too. Its memory cannot move until the result is
            closed, and you must not map anything else in its place.

    Returns:
        A `PinnedArray`. Keep it for as long as the array should stay registered.
    """
    cdef LocalArray local
    cdef PinnedArray pinned = PinnedArray.__new__(PinnedArray)
    pinned.buffer = persistent_buffer(local_array(array, None, &local))
    if bytes_of(&local) == 0 or (local.place != NULL and local.place.kind == SKIFF_OPENCL):
        return pinned
    cdef cnp.npy_intp low
    cdef cnp.npy_intp length = extent_of(local.axes, itemsize_of(&local), &low)
    check(skiff_pin(local.data + low, length, &pinned.handle))
    return pinned

# Registers our own arrays as windows.

cdef dict ACCESS_BITS = {
    "r": SKIFF_READABLE, "w": SKIFF_WRITABLE, "rw": SKIFF_READABLE | SKIFF_WRITABLE,
}


cdef bytes window_name(object name):
    cdef bytes text = to_engine(name, "a window's name")
    if not 0 < len(text) < SKIFF_MAX_NAME:
        raise ValueError(
            f"a window's name must have 1 to {SKIFF_MAX_NAME - 1} bytes, not {len(text)}"
        )
    return text


cdef int check_access(const LocalArray* array, object access) except -1:
    if not isinstance(access, str) or access not in ACCESS_BITS:
        raise ValueError(f"access must be 'r', 'w' or 'rw', not {access!r}")
    if access != "r" and not array.is_writable:
        raise ValueError(
            f"the array is read-only, so it cannot have access={access!r}; "
            "register a copy, or use access='r'"
        )


cdef int describe_elements(skiff_remote_info* info, cnp.dtype dtype, tuple shape) except -1:
    """Describes an array's elements as the engine does."""
    cdef bytes text = to_engine(_dtypes.to_text(dtype), "a dtype")
    if len(shape) > SKIFF_MAX_DIMS:
        raise ValueError(
            f"a window has at most {<int>SKIFF_MAX_DIMS} dimensions, not {len(shape)}; reshape it"
        )
    if len(text) >= SKIFF_MAX_DTYPE:
        raise ValueError(
            f"the dtype takes {len(text)} bytes to describe and the limit is "
            f"{SKIFF_MAX_DTYPE - 1}; shorten its field names, or register array.view('uint8')"
        )
    memset(info, 0, sizeof(skiff_remote_info))
    strcpy(info.dtype, text)
    info.itemsize, info.ndim = dtype.itemsize, len(shape)
    info.length = dtype.itemsize
    for axis, length in enumerate(shape):
        info.shape[axis] = length
        info.length *= info.shape[axis]


cdef int fill_window_spec(skiff_window_spec* spec, skiff_remote_info* info,
                          const LocalArray* array) except -1:
    """Describes the memory and its elements. `spec` then points into `info`."""
    require_contiguous(array, "a window's array")
    describe_elements(info, <cnp.dtype>array.dtype, shape_tuple(array.axes.ndim, array.axes.shape))
    memset(spec, 0, sizeof(skiff_window_spec))
    spec.size = sizeof(skiff_window_spec)
    spec.memory, spec.place, spec.length = array.data, array.place, info.length
    spec.dtype, spec.itemsize = info.dtype, info.itemsize
    spec.ndim, spec.shape = info.ndim, info.shape


cdef Window register_window(WindowOwner owner, object data, object name, object access,
                            object stream):
    cdef LocalArray local
    cdef skiff_remote_info info
    cdef skiff_window_spec spec
    array = local_array(data, stream, &local)
    cdef bytes name_text = window_name(name)
    check_access(&local, access)
    fill_window_spec(&spec, &info, &local)
    spec.access, spec.name, spec.release = ACCESS_BITS[access], name_text, release_hold
    drop_released()

    cdef Window window = Window.__new__(Window)
    window.owner, window.name, window.access = owner, name, access
    strcpy(info.name, name_text)
    window.as_target = new_remote_window(None, &info)
    cdef bint is_listener = isinstance(owner, Listener)
    cdef int code
    buffer = persistent_buffer(array)
    window.buffer = weakref.ref(buffer)
    spec.context = hold_array(buffer)
    with nogil:
        if is_listener:
            code = skiff_listener_register((<Listener>owner).handle, &spec, &window.handle)
        else:
            code = skiff_register((<Endpoint>owner).handle, &spec, &window.handle)
    try:
        check(code)
    except BaseException:
        drop_hold(<Hold*>spec.context)
        raise
    window.as_target.offset = skiff_window_offset(window.handle)
    if not owner.is_closed:
        owner.windows.add(window)
    return window


cdef int wait_for_notification(void* window, double timeout) noexcept nogil:
    return skiff_window_wait(<skiff_window*>window, timeout)


cdef int mark_window_closed(Window window) except -1:
    window.is_closed = True
    window.owner.windows.discard(window)
    wake_tasks(window.owner)
    drop_released()


@cython.final
@cython.no_gc_clear
cdef class Window(Handle):
    """An array of this process that peers can reach, from `register`.

    It stays open until it, or its listener or endpoint, is closed. It is a context manager.
    """
    cdef skiff_window* handle
    cdef WindowOwner owner
    cdef RemoteWindow as_target  # how a chain at the peer sees it
    cdef object buffer  # weakly
    cdef readonly object name
    """The name by which peers find it."""
    cdef readonly object access
    """What peers may do: "r", "w" or "rw"."""
    cdef bint is_closed

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_window_close(self.handle)

    def __repr__(self):
        state = " closed" if self.closed else ""
        return f"<skiff.Window {self.name!r} access={self.access!r}{state}>"

    @property
    def closed(self):
        """Whether it, or its listener or endpoint, has been closed."""
        return self.is_closed or self.owner.is_closed

    def wait(self, timeout=None):
        """Takes one notification, and waits for it if need be.

        A peer sends one with `RemoteWindow.notify`, or a write with `notify=True`. Notifications
        are counted, so none is missed.

        Args:
            timeout: The seconds to wait, or None for no limit.

        Raises:
            TimeoutError: None came in time.
            ClosedError: The window has been closed.
        """
        if not wait_until(wait_for_notification, self.handle, parse_timeout(timeout)):
            raise timed_out(f"a notification on window {self.name!r}")
        require_unmoved(self.buffer(), "the window")

    async def wait_async(self, timeout=None):
        """The awaitable form of `wait`."""
        if not await _wait_until(
            self.owner, lambda: succeeded(skiff_window_wait(self.handle, 0)), parse_timeout(timeout)
        ):
            raise timed_out(f"a notification on window {self.name!r}")
        require_unmoved(self.buffer(), "the window")

    def close(self, timeout=1.0):
        """Deregisters the window. On return no peer can reach the array any more.

        Args:
            timeout: The seconds that transfers already issued get to finish, or None to wait while
                the peers live.

        Raises:
            TimeoutError: A peer may still read or write the array. It is closed all the same; close
                it again to wait more.
        """
        close_now(self, parse_timeout(timeout))

    async def close_async(self, timeout=1.0):
        """The awaitable form of `close`."""
        await _close(self, parse_timeout(timeout))

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        exit_block(self, error)

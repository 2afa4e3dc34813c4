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
    for axis in reversed(range(len(shape))):
        info.shape[axis], info.strides[axis] = shape[axis], info.length
        info.length *= info.shape[axis]


cdef int fill_window_spec(skiff_window_spec* spec, skiff_remote_info* info,
                          const LocalArray* array) except -1:
    """Describes the memory and its elements. `spec` then points into `info`."""
    cdef int axis
    describe_elements(info, <cnp.dtype>array.dtype, shape_tuple(array.axes.ndim, array.axes.shape))
    memset(spec, 0, sizeof(skiff_window_spec))
    spec.size = sizeof(skiff_window_spec)
    spec.memory, spec.place, spec.length = array.data, array.place, info.length
    spec.dtype, spec.itemsize = info.dtype, info.itemsize
    spec.ndim, spec.shape = info.ndim, info.shape
    if not array.is_contiguous:
        spec.strides = info.strides
        for axis in range(array.axes.ndim):
            info.strides[axis] = array.axes.strides[axis]


@cython.final
@cython.internal
cdef class Registration:
    """A window that the engine has yet to be given."""
    cdef skiff_window_spec spec
    cdef Window window
    cdef Buffer buffer
    cdef tuple texts  # that the spec points into


cdef Registration prepare_window(WindowOwner owner, object data, object name, object access,
                                 object stream, bint any_order):
    cdef LocalArray local
    cdef skiff_remote_info info
    cdef Registration registration = Registration.__new__(Registration)
    cdef skiff_window_spec* spec = &registration.spec
    array = local_array(data, stream, &local)
    cdef bytes name_text = window_name(name)
    check_access(&local, access)
    if not any_order:
        require_contiguous(&local, "a window's array")
    fill_window_spec(spec, &info, &local)
    strcpy(info.name, name_text)

    cdef Window window = Window.__new__(Window)
    window.owner, window.name, window.access = owner, name, access
    window.as_target = new_remote_window(None, &info)
    window.current_stream = current_stream_of(array)
    registration.window, registration.buffer = window, persistent_buffer(array)
    window.buffer = weakref.ref(registration.buffer)
    cdef bytes dtype_text = info.dtype
    registration.texts = name_text, dtype_text
    spec.name, spec.dtype = name_text, dtype_text
    spec.shape = <const uint64_t*>window.as_target.lengths
    spec.strides = <const int64_t*>window.as_target.strides
    spec.access, spec.release = ACCESS_BITS[access], release_hold
    return registration


cdef int register_specs(WindowOwner owner, const skiff_window_spec* specs, size_t count,
                        skiff_window** handles) except -1:
    cdef bint is_listener = isinstance(owner, Listener)
    cdef int code
    with nogil:
        if is_listener:
            code = skiff_listener_register_all((<Listener>owner).handle, specs, count, handles)
        else:
            code = skiff_register_all((<Endpoint>owner).handle, specs, count, handles)
    return check(code)


cdef list register_windows(WindowOwner owner, list registrations):
    """Registers all of them or none, and returns their windows."""
    cdef Py_ssize_t at, held = 0, count = len(registrations)
    cdef bytearray memory = bytearray(count * (sizeof(skiff_window_spec) + sizeof(void*)))
    cdef skiff_window_spec* specs = <skiff_window_spec*><char*>memory
    cdef skiff_window** handles = <skiff_window**>(specs + count)
    cdef Registration registration
    cdef Window window
    cdef list windows = [registration.window for registration in registrations]
    drop_released()
    try:
        for registration in registrations:
            specs[held] = registration.spec
            specs[held].context = hold_array(registration.buffer)
            held += 1
        register_specs(owner, specs, count, handles)
    except BaseException:
        for at in range(held):
            drop_hold(<Hold*>specs[at].context)
        raise
    for at in range(count):
        window = windows[at]
        window.handle, window.as_target.offset = handles[at], skiff_window_offset(handles[at])
    if not owner.is_closed:
        owner.windows.update(windows)
    return windows


cdef struct NotificationWait:
    skiff_window* window
    bint has_tag
    uint64_t tag


cdef int wait_for_notification(void* subject, double timeout) noexcept nogil:
    cdef NotificationWait* wait = <NotificationWait*>subject
    cdef int code = skiff_window_wait_tag(wait.window, timeout, &wait.tag)
    wait.has_tag = code > 0
    return min(code, 0)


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
    cdef CurrentStream current_stream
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

        Returns:
            The notification's tag, or None if it has none. Each peer's come in the order sent.

        Raises:
            TimeoutError: None came in time.
            ClosedError: The window has been closed.
        """
        cdef NotificationWait wait = NotificationWait(self.handle, False, 0)
        return self.tag_of(&wait, wait_until(wait_for_notification, &wait, parse_timeout(timeout)))

    async def wait_async(self, timeout=None):
        """The awaitable form of `wait`."""
        cdef NotificationWait wait = NotificationWait(self.handle, False, 0)
        has_come = await _wait_until(
            self.owner, lambda: succeeded(wait_for_notification(&wait, 0)), parse_timeout(timeout)
        )
        return self.tag_of(&wait, has_come)

    def enqueue_wait(self, *, stream=None, timeout=None):
        """Makes a CUDA stream take one notification before its later work, and returns at once.

        The tag is dropped. If the wait fails, the stream goes on, and the window's next wait raises
        the error. For an endpoint's window, so does that endpoint's next transfer or `fence`.

        Args:
            stream: The CUDA stream, by default the current one of the array's library.
            timeout: The seconds to wait once the stream has reached it, or None for no limit.
        """
        enqueue_wait(self, stream, parse_timeout(timeout))

    cdef object tag_of(self, const NotificationWait* wait, bint has_come):
        if not has_come:
            raise timed_out(f"a notification on window {self.name!r}")
        require_unmoved(self.buffer(), "the window")
        return wait.tag if wait.has_tag else None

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
